"""Reads other people's COCO files, as one label file for each image record."""

import base64
import io
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, TypeVar

import cv2
import msgspec
import numpy as np
from msgspec import Raw, Struct
from PIL import Image
from pycocotools import mask as coco_mask

from cropscout.curation.common.errors import UserError
from cropscout.curation.images.load import MAX_MEGAPIXELS
from cropscout.curation.labels.annotations import IGNORE
from cropscout.curation.labels.import_log import Entry
from cropscout.curation.labels.labelme import LabelFile, stated_size

T = TypeVar("T")
MAX_MEGABYTES = 1000
_BY_CHANCE = 0.001
Id = int | float | str


class _Category(Struct):
    id: Id
    name: str


class _Document(Struct):
    images: list[Any]
    annotations: list[Any] | None = None
    categories: list[_Category] | None = None


class _Image(Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None
    # cropscout's own fields, so that its COCO can be imported again
    anomalous: bool | None = None
    flags: dict[str, bool] = {}
    description: str = ""
    ignored: list[list[float]] = []


class _RunLengths(Struct):
    size: tuple[int, int]
    counts: list[int] | str


class _Annotation(Struct):
    segmentation: list[list[float] | float] | _RunLengths | None = None
    bbox: list[float] | None = None
    attributes: Any = None  # CVAT keeps a box's rotation here
    anomaly: bool = False
    flags: dict[str, bool] = {}
    description: str = ""


def read_coco(path: Path, name: str) -> tuple[dict[str, LabelFile], list[Entry]]:
    """The records that can be used, keyed by `NAME#image N`, and a log of the others."""
    try:
        if path.stat().st_size > MAX_MEGABYTES * 1e6:
            raise UserError(
                f"{path} is over the limit of {MAX_MEGABYTES} MB. Give it as several files."
            )
        document = msgspec.convert(json.loads(path.read_bytes()), _Document, strict=False)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not a COCO file: {error}.") from error
    log, images = [], {}
    for number, content in enumerate(document.images, 1):
        try:
            images[f"{name}#image {number}"] = _record(content, _Image)
        except ValueError as error:
            log.append(Entry(f"{name}#image {number}", "bad_label_file", str(error)))

    uses = Counter(_id(image.id) for image in images.values())
    categories = {_id(each.id): each.name for each in document.categories or []}
    shapes = defaultdict[str, list[dict[str, Any]]](list)
    for number, content in enumerate(document.annotations or [], 1):
        fields = content if isinstance(content, dict) else {}
        image_id, category_id = _id(fields.get("image_id")), _id(fields.get("category_id"))
        try:
            if image_id not in uses:
                raise ValueError(f"no image has the id {image_id!a}")
            if category_id not in categories:
                raise ValueError(f"no category has the id {category_id!a}")
            shapes[image_id] += _shapes(
                _record(content, _Annotation), categories[category_id], number
            )
        except ValueError as error:
            log.append(
                Entry(f"{name}#annotation {number}", "bad_shape", str(error), "shape skipped")
            )
            # Something was drawn there, which must still count for the frame's class.
            shapes[image_id].append({"label": categories.get(category_id), "points": []})

    records, unfinished = (
        {},
        _unfinished(
            {
                key: bool(shapes[_id(each.id)] or each.flags) or each.anomalous is not None
                for key, each in images.items()
            }
        ),
    )
    for key, image in images.items():
        if uses[_id(image.id)] > 1:
            detail = f"{image.file_name} shares the id {image.id} with another image"
            log.append(Entry(key, "ambiguous_pair", detail))
            continue
        if key in unfinished:
            detail = (
                f"the labelling seems to stop before {image.file_name}. "
                "If the rest are normal, give --unlabelled normal"
            )
            log.append(Entry(key, "unfinished", detail))
            continue
        flags = dict(image.flags)
        if image.anomalous is not None:
            flags |= {"normal": not image.anomalous, "anomalous": image.anomalous}
        ignored = [{"label": IGNORE, "points": _points(polygon)} for polygon in image.ignored]
        records[key] = LabelFile(
            image_path=image.file_name,
            shapes=Raw(msgspec.json.encode(shapes[_id(image.id)] + ignored)),
            flags=flags,
            description=image.description,
            stated_size=stated_size(image.width, image.height),
        )
    return records, log


def _unfinished(labelled: dict[str, bool]) -> set[str]:
    """The records after the last one with a label, if they are too many to be normal by chance.

    Labelling tools export the tasks that nobody has opened as images without annotations.
    """
    done = np.flatnonzero(list(labelled.values()))
    if not len(done):
        return set(labelled)
    rest, longest_gap = len(labelled) - 1 - done[-1], np.diff(done, prepend=-1).max() - 1
    chance = (1 - (len(done) + 1) / (done[-1] + 3)) ** rest
    # Normal frames come in stretches, so a stretch like the others is no sign.
    return set(list(labelled)[-rest:]) if chance < _BY_CHANCE and rest > 3 * longest_gap else set()


def _id(value: object) -> str:
    """1, 1.0 and "1" are one id."""
    return str(value).removesuffix(".0")


def _record(content: object, kind: type[T]) -> T:
    record = msgspec.convert(content, kind, strict=False)
    msgspec.json.encode(record)  # refuses half of a surrogate pair, which no file could store
    return record


def _shapes(annotation: _Annotation, label: str, number: int) -> list[dict[str, Any]]:
    """LabelMe shapes for the segmentation, or for the box where there is none."""
    outline = annotation.segmentation
    parts: list[dict[str, Any]] = []
    if isinstance(outline, _RunLengths):
        parts = _mask(outline)
    elif outline:
        nested: list[Any] = [part for part in outline if isinstance(part, list)] or [outline]
        parts = [{"points": _points(part)} for part in nested if len(part) >= 6]
    if not parts and len(annotation.bbox or []) == 4:
        x, y, width, height = annotation.bbox or []
        parts = [{"shape_type": "rectangle", "points": [(x, y), (x + width, y + height)]}]
        attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
        if degrees := msgspec.convert(attributes.get("rotation") or 0, float, strict=False):
            corners = cv2.boxPoints(((x + width / 2, y + height / 2), (width, height), degrees))
            parts = [{"shape_type": "oriented_rectangle", "points": corners.tolist()}]
    common = {
        "label": label,
        "group_id": number if len(parts) > 1 else None,
        "flags": annotation.flags | ({"anomalous": True} if annotation.anomaly else {}),
        "description": annotation.description,
    }
    return [common | part for part in parts or [{"points": []}]]


def _points(polygon: list[Any]) -> list[tuple[float, float]]:
    return list(zip(polygon[::2], polygon[1::2], strict=False))


def _mask(code: _RunLengths) -> list[dict[str, Any]]:
    """A mask shape, or none where the code is empty or unsound."""
    height, width = code.size
    if min(code.size) < 1 or height * width > MAX_MEGAPIXELS * 1e6:
        return []
    rle: Any = {"size": list(code.size), "counts": code.counts}
    try:
        if isinstance(code.counts, list):
            rle = coco_mask.frPyObjects(rle, height, width)
        mask = coco_mask.decode(rle)
    except (ValueError, OverflowError):
        return []
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return []
    (left, right), (top, bottom) = columns[[0, -1]].tolist(), rows[[0, -1]].tolist()
    Image.fromarray(mask[top : bottom + 1, left : right + 1]).save(patch := io.BytesIO(), "PNG")
    encoded = base64.b64encode(patch.getvalue()).decode()
    return [{"shape_type": "mask", "points": [(left, top), (right, bottom)], "mask": encoded}]
