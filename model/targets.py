"""What each token should say, from the shapes drawn on its frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

NORMAL, ANOMALOUS, UNSCORED = 0, 1, -1
MIN_COVER = 0.25
_CELLS = 8  # drawn along each token's side
_FRACTION_BITS = 4

Polygons = Sequence[Sequence[float]]
Targets = NDArray[np.int8]


def token_targets(
    anomalies: Polygons, ignored: Polygons, size_wh: tuple[int, int], grid: tuple[int, int]
) -> Targets:
    """Label a frame's (row, column) grid from COCO polygons in the frame's own pixels.

    A token that a shape only grazes is neither class. A shape smaller than a token still marks
    the token that holds most of it.
    """
    cover = _cover(anomalies, size_wh, grid)
    peak = cover == cv2.dilate(cover, np.ones((3, 3), np.uint8))
    targets = np.where(cover > 0, UNSCORED, NORMAL).astype(np.int8)
    targets[(cover >= MIN_COVER) | (peak & (cover > 0))] = ANOMALOUS
    targets[_cover(ignored, size_wh, grid) >= MIN_COVER] = UNSCORED
    return targets


def _cover(
    polygons: Polygons, size_wh: tuple[int, int], grid: tuple[int, int]
) -> NDArray[np.float64]:
    if not polygons:
        return np.zeros(grid)
    rows, columns = grid
    canvas = np.zeros((rows * _CELLS, columns * _CELLS), np.uint8)
    zoom = np.array(canvas.shape[::-1]) / size_wh
    for polygon in polygons:
        # OpenCV counts from a cell's centre, and COCO from its corner.
        points = (np.reshape(polygon, (-1, 2)) * zoom - 0.5) * 2**_FRACTION_BITS
        cv2.fillPoly(canvas, [points.round().astype(np.int32)], (255,), shift=_FRACTION_BITS)
    return cv2.resize(canvas, (columns, rows), interpolation=cv2.INTER_AREA).astype(float) / 255
