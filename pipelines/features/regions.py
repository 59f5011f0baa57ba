"""A detector's outlines as they are stored and shown: COCO polygons with labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from msgspec import Struct

from cropscout.curation.labels.geometry import to_rings
from cropscout.model.regions import Outline


class Region(Struct, array_like=True):
    """In the frame's pixels. `outline` is a COCO polygon, and `score` its highest probability."""

    score: float
    centre: tuple[float, float]
    outline: list[float]
    label: str = ""

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        xs, ys = self.outline[::2], self.outline[1::2]
        return min(xs), min(ys), max(xs), max(ys)

    @property
    def area(self) -> float:
        return cv2.contourArea(np.array(self.outline, np.float32).reshape(-1, 2))


def regions_of(outlines: Iterable[Outline], classes: Sequence[str]) -> list[Region]:
    return [
        Region(each.score, each.centre, ring.round(1).ravel().tolist(), classes[each.class_number])
        for each in outlines
        for ring in to_rings(each.polygon)
    ]


def label_and_cover(regions: Iterable[Region], size_wh: tuple[int, int]) -> tuple[str, float]:
    """The class with the largest area, and the share of the frame that all of them cover."""
    areas = defaultdict[str, float](float)
    for region in regions:
        areas[region.label] += region.area
    label = max(areas, key=areas.__getitem__, default="")
    return label, round(sum(areas.values()) / size_wh[0] / size_wh[1], 6)


def by_class(regions: Sequence[Region], classes: Sequence[str]) -> dict[str, list[list[float]]]:
    return {name: [each.outline for each in regions if each.label == name] for name in classes}
