"""Compares our masks with those of an installed LabelMe 6, on random shapes of every type.

    pip install '.[labelme]' && python benchmarks/labelme_masks.py

It fails if a pixel on which the two differ is more than one pixel from both masks' edges.
"""

import base64
import io
import sys

import cv2
import numpy as np
from labelme.utils import shapes_to_label
from PIL import Image
from pycocotools import mask as coco_mask

from cropscout.curation.labels import geometry
from cropscout.curation.labels.labelme import Shape

SIZE, TRIALS = (320, 240), 300
POINTS = {
    "polygon": 7,
    "rectangle": 2,
    "oriented_rectangle": 2,
    "circle": 2,
    "line": 2,
    "linestrip": 5,
    "point": 1,
    "mask": 2,
}


def random_shape(kind: str, random: np.random.Generator) -> dict:
    points, patch = random.uniform((-10, -10), np.add(SIZE, 10), (POINTS[kind], 2)), None
    if kind == "oriented_rectangle":
        box = (points[0].tolist(), random.uniform(5, 150, 2).tolist(), random.uniform(0, 180))
        points = cv2.boxPoints(box)
    elif kind == "mask":
        patch = cv2.resize(random.random((6, 8)), (80, 60)) > 0.5
        corner = random.integers(0, 150, 2)
        points = np.array([corner, np.add(corner, (79, 59))])
    return {"label": "a", "shape_type": kind, "points": points.tolist(), "mask": patch}


def our_mask(shape: dict) -> np.ndarray:
    if shape["mask"] is not None:
        Image.fromarray(shape["mask"].astype(np.uint8)).save(png := io.BytesIO(), "PNG")
        shape = shape | {"mask": base64.b64encode(png.getvalue()).decode()}
    polygons = geometry.to_polygons(geometry.clip(geometry.rings_of(Shape(**shape)), SIZE))
    if not polygons:
        return np.zeros(SIZE[::-1], np.uint8)
    return coco_mask.decode(geometry.to_rle(polygons, SIZE))


def near_edge(mask: np.ndarray) -> np.ndarray:
    square = np.ones((3, 3), np.uint8)
    return cv2.dilate(mask, square) != cv2.erode(mask, square, borderValue=0)


def main() -> None:
    random, failed = np.random.default_rng(0), 0
    for kind in POINTS:
        differing = off_edge = total = 0
        for _ in range(TRIALS):
            shape = random_shape(kind, random)
            theirs = shapes_to_label(SIZE[::-1], [shape], {"a": 1})[0].astype(np.uint8)
            ours = our_mask(shape)
            edge, differs = near_edge(theirs) | near_edge(ours), ours != theirs
            differing, total = differing + differs.sum(), total + int(theirs.sum())
            off_edge += (differs & ~edge).sum()
        print(f"{kind:<20}{total:>10,} px, {differing:>7,} differ, {off_edge} off the edge")
        failed += off_edge
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
