"""What each pixel and each token should say, from the shapes drawn on a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

# A label map has 0 for normal ground, each class's number from 1 up, and these two.
SOME_CLASS, IGNORED = 254, 255
MOST_CLASSES = SOME_CLASS - 1
NORMAL, ANOMALOUS, UNSCORED = 0, 1, -1  # of a token
MIN_COVER = 0.25
RARE = -1.0  # the logit that an untrained network starts from

Points = NDArray[np.float64]  # (point, xy)
LabelMap = NDArray[np.uint8]
Targets = NDArray[np.int8]


@dataclass(frozen=True)
class Shapes:
    """Polygons with their values in a label map. A higher value is painted over a lower one."""

    rings: Sequence[Points]
    values: Sequence[int]

    def scaled(self, factors: Any, shift: Any = 0) -> "Shapes":
        return replace(self, rings=[ring * factors + shift for ring in self.rings])

    def near(self, low: Any, high: Any) -> "Shapes":
        """Those whose boxes reach between these two corners."""
        meets = ((self._boxes[:, 0] < high) & (self._boxes[:, 1] > low)).all(axis=1)
        kept = np.flatnonzero(meets).tolist()
        return Shapes([self.rings[at] for at in kept], [self.values[at] for at in kept])

    def painted(self, size_wh: tuple[int, int]) -> LabelMap:
        """As pycocotools paints them, so that their areas are those of coco.json."""
        labels, values = np.zeros(size_wh[::-1], np.uint8), np.array(self.values)
        for value in sorted(set(self.values)):
            rings = [ring.ravel().tolist() for ring in compress(self.rings, values == value)]
            codes = coco_mask.frPyObjects(rings, *labels.shape)
            while len(codes) > 1:  # a few at a time, or the time grows with their number squared
                codes = [coco_mask.merge(codes[at : at + 8]) for at in range(0, len(codes), 8)]
            labels[coco_mask.decode(codes[0]).view(bool)] = value
        return labels

    def token_targets(self, labels: LabelMap, grid: tuple[int, int]) -> Targets:
        """From their label map. A shape too small to be painted still marks its token."""
        marked = labels.copy()
        centres = self._boxes.mean(axis=1)
        small = (np.ptp(self._boxes, axis=1).min(axis=1) < 2) & (np.array(self.values) != IGNORED)
        inside = ((centres >= 0) & (centres < labels.shape[::-1])).all(axis=1)
        x, y = centres[small & inside].astype(int).T
        marked[y, x] = np.maximum(marked[y, x], 1)
        return token_targets(marked, grid)

    @cached_property
    def _boxes(self) -> NDArray[np.float64]:
        """(shape, corner, xy)."""
        corners = [(ring.min(axis=0), ring.max(axis=0)) for ring in self.rings]
        return np.array(corners, float).reshape(-1, 2, 2)


def is_anomalous(labels: Any) -> Any:
    """Of a label map, as an array or a tensor."""
    return (labels > 0) & (labels != IGNORED)


def token_targets(labels: LabelMap, grid: tuple[int, int]) -> Targets:
    """A token that a shape only grazes is neither class.

    A shape smaller than a token still marks the token that holds most of it.
    """
    cover, ignored = (
        cv2.resize(mask.astype(np.float32), grid[::-1], interpolation=cv2.INTER_AREA)
        for mask in (is_anomalous(labels), labels == IGNORED)
    )
    peak = cover == cv2.dilate(cover, np.ones((3, 3), np.uint8))
    targets = np.where(cover > 0, UNSCORED, NORMAL).astype(np.int8)
    targets[(cover >= MIN_COVER) | (peak & (cover > 0))] = ANOMALOUS
    targets[ignored >= MIN_COVER] = UNSCORED
    return targets


def output_count(classes: int) -> int:
    """One logit says whether a place is anomalous. Several classes then get one each."""
    return 1 + classes * (classes > 1)
