"""The regions of a heat map that reach a threshold."""

from typing import NamedTuple

import cv2
import numpy as np

from cropscout.model.detector import SCORE_DIGITS, Heat

_CELLS = 5  # along a token's side. It is odd, so that a cell has the token's own value


class Region(NamedTuple):
    """In the frame's pixels. `outline` is a COCO polygon, and `centre` leans to the peak."""

    score: float
    centre: tuple[float, float]
    outline: list[float]


def regions_of(heat: Heat, threshold: float, size_wh: tuple[int, int]) -> list[Region]:
    """The highest first."""
    fine = cv2.resize(heat, None, fx=_CELLS, fy=_CELLS, interpolation=cv2.INTER_LINEAR)
    excess = fine - (threshold - 10.0**-SCORE_DIGITS)
    # Widened by a cell, so that even a lone peak has an outline with an area.
    mask = cv2.dilate((excess >= 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    zoom, regions = np.divide(size_wh, fine.shape[::-1]), []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        inside = np.zeros((height, width), np.uint8)
        cv2.drawContours(inside, [contour], -1, (1,), cv2.FILLED, offset=(-left, -top))
        own = inside * (excess[top : top + height, left : left + width] + 1e-9).clip(min=0)
        moments = cv2.moments(own / own.max())
        x, y = (
            np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (left, top) + 0.5
        ) * zoom
        simpler = cv2.approxPolyDP(contour, 1.0, closed=True)
        points = ((simpler if len(simpler) > 3 else contour)[:, 0] + 0.5) * zoom
        peak = fine[top : top + height, left : left + width][inside > 0].max()
        regions.append(
            Region(
                round(float(peak), SCORE_DIGITS),
                (round(float(x), 1), round(float(y), 1)),
                points.round(1).ravel().tolist(),
            )
        )
    return sorted(regions, reverse=True)
