"""The outlines of what a frame's heat shows, each with its class."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import contourpy
import numpy as np
import shapely
from numpy.typing import NDArray

from cropscout.model.detector import SCORE_DIGITS, Heat
from cropscout.model.threshold import logits_of

TOLERANCE = 0.1  # of a cell: how far a simplified outline may stray
MIN_AREA = 0.25  # cells


class Outline(NamedTuple):
    """In the frame's pixels. `centre` leans to the peak, and classes are numbered from 0."""

    score: float
    centre: tuple[float, float]
    polygon: Any
    class_number: int


def outlines_of(heat: Heat, cut: float, size_wh: tuple[int, int]) -> list[Outline]:
    """The highest first. Where nothing reaches the cut, the peak gets one cell, to walk to."""
    zoom = np.divide(size_wh, heat.cells.shape[::-1])
    found = [_described(polygon, heat, number, zoom) for number, polygon in _polygons(heat, cut)]
    if not found:
        y, x = np.unravel_index(heat.cells.argmax(), heat.cells.shape)
        cell = shapely.box(float(x), float(y), float(x + 1), float(y + 1))
        found = [_described(cell, heat, int(heat.classes[:, y, x].argmax()), zoom)]
    return sorted(found, key=lambda each: (-each.score, each.centre))


def _polygons(heat: Heat, cut: float) -> Iterator[tuple[int, Any]]:
    """In cells. Contours run between the cells' centres, so they are finer than the grid."""
    above = heat.cells >= cut
    if not above.any():
        return
    excess = logits_of(heat.cells) - logits_of(cut)
    rows, columns = excess.shape
    xs, ys = (np.r_[0, np.arange(count) + 0.5, count] for count in (columns, rows))
    for number in np.unique(heat.classes[:, above].argmax(axis=0)).tolist():
        field = excess
        if len(heat.classes) > 1:
            lead = heat.classes[number] - np.delete(heat.classes, number, axis=0).max(axis=0)
            field = np.minimum(excess, 10 * lead)  # steep, so that it moves no outer edge
        contours = contourpy.contour_generator(xs, ys, np.pad(field, 1, mode="edge"))
        points: Any
        for points, starts in zip(*contours.filled(0, np.inf), strict=True):
            shell, *holes = np.split(points, starts[1:-1])
            polygon = shapely.Polygon(shell, holes)
            if polygon.area >= MIN_AREA:
                yield number, polygon


def _described(polygon: Any, heat: Heat, class_number: int, zoom: NDArray[np.float64]) -> Outline:
    left, top, right, bottom = np.floor(polygon.bounds).astype(int).tolist()
    window = heat.cells[top : bottom + 1, left : right + 1]
    ys, xs = np.indices(window.shape) + np.reshape([top + 0.5, left + 0.5], (2, 1, 1))
    inside = shapely.intersects_xy(polygon, xs, ys)
    weights = np.where(inside | ~inside.any(), window.astype(float), 0) + 1e-12
    x, y = np.multiply([np.average(each, weights=weights**4) for each in (xs, ys)], zoom).tolist()
    outline = shapely.transform(polygon.simplify(TOLERANCE), lambda points: points * zoom)
    score = round(float(weights.max()), SCORE_DIGITS)
    return Outline(score, (round(x, 1), round(y, 1)), outline, class_number)
