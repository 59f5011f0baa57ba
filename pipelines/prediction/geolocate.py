"""From the regions of a flight's frames to ranked spots on the ground."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.parallel import attempt_each
from cropscout.curation.geo.alignment import (
    Features,
    Link,
    align,
    needs_alignment,
    neighbours,
    ties_between,
)
from cropscout.curation.geo.camera import Poses, poses_of
from cropscout.curation.geo.spots import Spot, merge, sightings_in
from cropscout.pipelines.prediction.journal import Finding
from cropscout.pipelines.prediction.out_folder import OutFolder


def locate(findings: Sequence[Finding], out: OutFolder) -> list[Spot]:
    """A sighting's `frame` indexes the findings."""
    frames = {
        at: each.frame for at, each in enumerate(findings) if each.frame and each.frame.capture
    }
    poses, aligned = aligned_poses(list(frames.values()), out)
    sightings = []
    for row, (index, frame) in enumerate(frames.items()):
        if regions := findings[index].regions:
            areas = [each.area for each in regions]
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
    rough = np.flatnonzero(needs_alignment(poses))
    if len(rough) < 2:
        return poses, aligned.tolist()
    own, file_cache = (
        Poses(*(values[rough] for values in poses)),
        FileCache(out.state / "ties.json"),
    )

    @lru_cache(64)
    def features(key: str) -> Features:
        try:
            return np.load(out.features(key))
        except (OSError, ValueError, EOFError):
            return np.zeros((0, 0), np.float16)

    def ties(pair: tuple[int, int]) -> list[list[float]]:
        first, second = (frames[rough[at]].pixels_key for at in pair)
        return file_cache.get(
            first + second,
            list[list[float]],
            lambda: ties_between(features(first), features(second)),
        )

    found = attempt_each(ties, neighbours(own))
    links = [
        Link(*pair, each) for pair, each in found if each and not isinstance(each, BadFileError)
    ]
    file_cache.save()
    corrected, aligned[rough] = align(own, links)
    for values, new in zip(poses, corrected, strict=True):
        values[aligned] = new[aligned[rough]]
    return poses, aligned.tolist()
