"""Patches: the connected ground of one class in a heat map, as polygons along its cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio import features

from cropscout.curation.geo.camera import Floats
from cropscout.curation.geo.rasters import Grid


class Patch(NamedTuple):
    """`score` is its highest probability."""

    class_number: int
    score: float
    polygon: Any


def patches_in(path: Path, grid: Grid, windows: Sequence[Any], cuts: Floats) -> list[Patch]:
    """In metres. A cell has its likeliest class, if the sum of all reaches that class's cut."""
    whole, cut_off = list[Patch](), defaultdict[int, list[Patch]](list)
    with rasterio.open(path) as file:
        for window in windows:
            left, top = window.col_off, window.row_off
            edges = left, top, left + window.width, top + window.height
            for patch in _patches(np.nan_to_num(file.read(window=window)), cuts, left, top):
                touches = any(a == b for a, b in zip(patch.polygon.bounds, edges, strict=True))
                (cut_off[patch.class_number] if touches else whole).append(patch)
    for number, parts in cut_off.items():
        polygons = [each.polygon for each in parts]
        joined, scores = shapely.get_parts(shapely.union_all(polygons)), defaultdict(list)
        inside = shapely.STRtree(joined).query(shapely.point_on_surface(polygons), "within")
        for part, owner in inside.T.tolist():
            scores[owner].append(parts[part].score)
        whole += [Patch(number, max(own), joined[owner]) for owner, own in scores.items()]
    placed = grid.in_metres(np.array([each.polygon for each in whole], object))
    return [each._replace(polygon=polygon) for each, polygon in zip(whole, placed, strict=True)]


def _patches(heat: NDArray[np.float32], cuts: Floats, left: int, top: int) -> Iterator[Patch]:
    total, corner = heat.sum(axis=0), rasterio.Affine.translation(left, top)
    likeliest = heat.max(axis=0)
    free = np.ones(total.shape, bool)
    for number, cut in enumerate(cuts):
        own = free & (heat[number] == likeliest)
        free &= ~own
        if not (own := own & (total >= cut)).any():
            continue
        count, numbers = cv2.connectedComponents(own.view(np.uint8), connectivity=4)
        peaks = np.zeros(count)
        np.maximum.at(peaks, numbers[own], total[own])
        for outline, value in features.shapes(numbers, own, transform=corner):
            shell, *holes = outline["coordinates"]
            yield Patch(
                number, round(min(1, peaks.item(int(value))), 3), shapely.Polygon(shell, holes)
            )
