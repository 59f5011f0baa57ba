"""YOLO's text files: a class number and a box or a polygon on each line, as shares of the sides."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from cropscout.curation.coco import Annotation
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.images.embedded import read_label_bytes
from cropscout.curation.labels.class_lists import ClassNames
from cropscout.curation.labels.labelme import MAX_SHAPE_MEGABYTES, MAX_SHAPES, LabelFile

MOST_OVERHANG = 1.0  # of a side; beyond it, the numbers are pixels


def beside_its_image(name: str) -> str:
    """Ultralytics keeps labels in a tree like the images', with `labels` for `images`."""
    before, found, after = f"/{name}".rpartition("/labels/")
    return posixpath.join(before[1:], "images", after) if found else name


def read_yolo_file(path: Path, names: ClassNames) -> LabelFile:
    data = read_label_bytes(path)
    if len(data) > MAX_SHAPE_MEGABYTES * 1e6 or data.count(b"\n") > MAX_SHAPES:
        raise BadFileError(
            "bad_label_file", f"over {MAX_SHAPES:,} lines or {MAX_SHAPE_MEGABYTES} MB"
        )
    shapes = []
    for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        try:
            shapes += [_shape(words, names)] if (words := line.partition("#")[0].split()) else []
        except ValueError as error:
            raise BadFileError("bad_label_file", f"line {number} {error}") from error
    return LabelFile(image_path=path.name, shapes=Raw(msgspec.json.encode(shapes)), relative=True)


def yolo_lines(
    shapes: Sequence[Annotation], numbers: dict[int, int], size_wh: tuple[int, int], *, boxes: bool
) -> Iterator[str]:
    """`numbers` are by category id. A line holds one polygon, so each part of a shape gets one."""
    for shape in shapes:
        corner, sides = np.reshape(shape.bbox, (2, 2))
        for points in [[corner + sides / 2, sides]] if boxes else shape.polygons():
            shares = (np.reshape(points, (-1, 2)) / size_wh).clip(0, 1).ravel()
            yield " ".join([str(numbers[shape.category_id]), *map("{:.7f}".format, shares)]) + "\n"


def _shape(words: Sequence[str], names: ClassNames) -> dict[str, Any]:
    try:
        number, *values = map(float, words)
    except ValueError:
        raise ValueError("is not numbers with spaces between them and points in them") from None
    if (label := names.get(f"{number:g}")) is None:
        raise ValueError(f"has class {words[0]}, which the list of classes does not name")
    values = values[: len(values) // 2 * 2]  # a prediction ends with its confidence
    if len(values) < 4:
        raise ValueError("has too few numbers for a box")
    if not all(math.fabs(each - 0.5) <= 0.5 + MOST_OVERHANG for each in values):
        raise ValueError("has numbers far outside 0 to 1. YOLO's are shares of the image's sides")
    if len(values) > 4:
        return {"label": label, "points": list(zip(values[::2], values[1::2], strict=True))}
    x, y, width, height = values
    corners = [(x + way * width / 2, y + way * height / 2) for way in (-1, 1)]
    return {"label": label, "points": corners, "shape_type": "rectangle"}
