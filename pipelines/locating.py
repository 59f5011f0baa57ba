"""From the regions of a flight's frames to ranked spots on the ground."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely

from curation.alignment import Features, Link, align, is_loose, neighbours, ties_between
from curation.camera import Poses, poses_of
from curation.coco import Frame
from curation.errors import BadFileError
from curation.memo import Memo
from curation.parallel import attempt_each
from curation.spots import Spot, merge, sightings_in
from pipelines.findings import Finding, OutFolder


def locate(findings: Sequence[Finding], out: OutFolder) -> list[Spot]:
    """A sighting's `frame` indexes the findings."""
    frames = {
        at: each.frame for at, each in enumerate(findings) if each.frame and each.frame.capture
    }
    poses, aligned = aligned_poses(list(frames.values()), out)
    sightings = []
    for row, (index, frame) in enumerate(frames.items()):
        if regions := findings[index].regions:
            areas = [shapely.Polygon(np.reshape(each.outline, (-1, 2))).area for each in regions]
            sightings += sightings_in(
                index,
                Poses(*(values[row : row + 1] for values in poses)),
                [each.score for each in regions],
                np.array([each.centre for each in regions]) / frame.size_wh,
                np.array(areas) / (frame.width * frame.height),
                aligned=aligned[row],
            )
    return merge(sightings)


def aligned_poses(frames: Sequence[Frame], out: OutFolder) -> tuple[Poses, list[bool]]:
    """The poses, and which of them have been corrected by their neighbours."""
    poses, aligned = poses_of(frames), np.zeros(len(frames), bool)
    loose = np.flatnonzero(is_loose(poses))
    if len(loose) < 2:
        return poses, aligned.tolist()
    own, memo = Poses(*(values[loose] for values in poses)), Memo(out.state / "ties.json")

    @lru_cache(64)
    def features(fingerprint: str) -> Features:
        try:
            return np.load(out.features(fingerprint))
        except (OSError, ValueError, EOFError):
            return np.zeros((0, 0), np.float16)

    def ties(pair: tuple[int, int]) -> list[list[float]]:
        first, second = (frames[loose[at]].fingerprint for at in pair)
        return memo.get(
            first + second,
            list[list[float]],
            lambda: ties_between(features(first), features(second)),
        )

    found = attempt_each(ties, neighbours(own))
    links = [
        Link(*pair, each) for pair, each in found if each and not isinstance(each, BadFileError)
    ]
    memo.save()
    corrected, aligned[loose] = align(own, links)
    for values, new in zip(poses, corrected, strict=True):
        values[aligned] = new[aligned[loose]]
    return poses, aligned.tolist()
