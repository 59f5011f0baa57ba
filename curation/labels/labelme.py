"""Reads LabelMe JSON, as LabelMe 2 and later, AnyLabeling and X-AnyLabeling save it."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.images.embedded import read_label_bytes, without_image

MAX_SHAPE_MEGABYTES = 50  # without the embedded image; parsed, it takes ten times that
MAX_SHAPES = 100_000


class Shape(Struct):
    label: str | int | float
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    flags: dict[str, bool | None] | None = None
    description: str | None = None
    mask: str | None = None
    text: str | None = None  # AnyLabeling's word for the description

    def __post_init__(self) -> None:
        self.description = self.description or self.text


class LabelFile(Struct, kw_only=True):
    """`shapes` is left as JSON, to be checked one shape at a time.

    `relative` points are shares of the upright image's sides.
    """

    image_path: str
    shapes: Raw
    flags: dict[str, bool] = {}
    description: str = ""
    stated_size: tuple[int, int] | None = None
    has_image_data: bool = False
    relative: bool = False


class _Document(Struct, rename="camel"):
    shapes: list[Any]
    image_path: str | None
    flags: dict[str, bool | None] | None = None
    description: str | None = None
    text: str | None = None
    image_width: float | None = None
    image_height: float | None = None
    image_data: str | None = None


def read_label_file(path: Path, encoding: str | None = None) -> LabelFile:
    data = without_image(read_label_bytes(path))
    if len(data) > MAX_SHAPE_MEGABYTES * 1e6:
        raise BadFileError(
            "bad_label_file", f"over the limit of {MAX_SHAPE_MEGABYTES} MB, without its image"
        )
    content = _parse(data, encoding)
    if not isinstance(content, dict) or "shapes" not in content or "imagePath" not in content:
        is_coco = isinstance(content, dict) and "images" in content and "annotations" in content
        raise BadFileError(
            "not_labelme",
            "this is COCO, which curate import-coco reads"
            if is_coco
            else 'JSON without "shapes" and "imagePath"',
        )
    try:
        document = msgspec.convert(content, _Document, strict=False)
        if len(document.shapes) > MAX_SHAPES:
            raise ValueError(f"over the limit of {MAX_SHAPES:,} shapes")
        label = LabelFile(
            image_path=document.image_path or "",
            shapes=Raw(msgspec.json.encode(document.shapes)),
            flags={name: bool(ticked) for name, ticked in (document.flags or {}).items()},
            description=document.description or document.text or "",
            stated_size=stated_size(document.image_width, document.image_height),
            has_image_data=bool(document.image_data),
        )
        msgspec.json.encode(label)  # refuses half of a surrogate pair, which no file could store
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise BadFileError("bad_label_file", str(error)) from error
    return label


def stated_size(width: float | None, height: float | None) -> tuple[int, int] | None:
    """Tools that do not know the size write null, 0 or -1."""
    if width and height and 1 <= width < 1e7 and 1 <= height < 1e7:
        return round(width), round(height)
    return None


def _parse(data: bytes, encoding: str | None) -> object:
    try:
        try:
            return json.loads(data)
        except UnicodeDecodeError:
            # Only old LabelMe wrote the code page, so one folder can hold both kinds of file.
            if encoding is None:
                raise
            return json.loads(data.decode(encoding))
    except UnicodeDecodeError as error:
        raise BadFileError(
            "bad_encoding",
            f"not {encoding or 'UTF-8'}. LabelMe 3.0.1 to 4.5.1 wrote the system's code page: "
            "name it, as in --encoding gbk or --encoding cp1252",
        ) from error
    except (ValueError, RecursionError) as error:
        reason = f"not valid JSON: {error}" if data.strip() else "the file is empty"
        raise BadFileError("bad_label_file", reason) from error
