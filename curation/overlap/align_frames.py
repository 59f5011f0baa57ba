"""From frames and their features to aligned poses."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from threadpoolctl import threadpool_limits

from cropscout.curation.coco import Capture, Frame
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.groups import components, members_by
from cropscout.curation.common.parallel import SMALL_CHUNK, Track, attempt_each
from cropscout.curation.geo.alignment import Alignment, align
from cropscout.curation.geo.camera import poses_of
from cropscout.curation.overlap.features import Features, half_sides
from cropscout.curation.overlap.ties import TIES, neighbours, ties_between

EXACT = 1e12  # as if so many frames agreed


def align_frames(
    frames: Sequence[Frame], features: Callable[[Frame], Features], known: FileCache, track: Track
) -> Alignment:
    """All must have a position. Each group of neighbours is adjusted by itself."""
    poses, halves = poses_of(frames), half_sides([each.size_wh for each in frames])
    load = lru_cache(256)(lambda index: features(frames[index]))

    def ties_of(pair: list[int]) -> list[list[float]]:
        return known.get(
            " ".join(frames[at].pixels_key for at in pair),
            list[list[float]],
            lambda: ties_between(load(pair[0]), load(pair[1]), halves[pair]),
        )

    exact = np.array([bool(each.capture and each.capture.orthorectified) for each in frames])
    loose = np.flatnonzero(~exact)
    near = loose[neighbours(poses.among(loose))]
    tried = attempt_each(ties_of, near.tolist(), chunk=SMALL_CHUNK)
    with threadpool_limits(1):  # each thread's products are too small to share out
        found = [each for _, each in track(tried, "Matching neighbours", len(near))]
    pairs = near[np.array([bool(each) for each in found], bool)]
    ties = np.array([each for each in found if each]).reshape(-1, TIES, 2, 2).swapaxes(1, 2)

    whole = Alignment.recorded(poses)
    whole.together[exact], whole.error[exact] = EXACT, 0
    groups, numbers = components(len(frames), *near.T), np.zeros(len(frames), int)
    for group, own in members_by(groups.tolist()).items():
        if (inside := groups[pairs[:, 0]] == group).any():
            numbers[own] = np.arange(len(own))
            cameras = np.unique([_camera(frames[at]) for at in own], return_inverse=True)[1]
            part = align(poses.among(own), cameras, numbers[pairs[inside]], ties[inside])
            for values, new in zip([*poses, *whole[1:]], [*part.poses, *part[1:]], strict=True):
                values[own] = new
    return whole


def _camera(frame: Frame) -> str:
    capture = frame.capture or Capture()
    return str([capture.camera, capture.field_of_view, sorted(frame.size_wh)])
