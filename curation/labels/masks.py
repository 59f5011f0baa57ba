"""Masks of class numbers or colours, as shapes."""

import io
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray
from PIL import Image

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import fold
from cropscout.curation.common.text import some
from cropscout.curation.images.embedded import read_label_bytes
from cropscout.curation.images.load import MAX_MEGAPIXELS
from cropscout.curation.labels.annotations import HOLE, IGNORE
from cropscout.curation.labels.class_lists import ClassNames, colour_key
from cropscout.curation.labels.geometry import ShapeError, mask_rings
from cropscout.curation.labels.labelme import LabelFile

MOST_VALUES = 64
_BACKGROUND = {"", "background", HOLE}
_VOID = 255  # in a mask with a palette, as in Pascal VOC


def read_mask_file(path: Path, names: ClassNames) -> LabelFile:
    """Without any `names`, a class is named by its number or its colour."""
    numbers, spellings = _decoded(path)
    labels = {at: _label(keys, names) for at, keys in spellings.items()}
    if unnamed := [spellings[at][0] for at, label in labels.items() if label is None]:
        raise BadFileError(
            "bad_label_file",
            f"no class has the value {some(unnamed)}. Name it, as in "
            f"--class '{unnamed[0]}=weed', or with {HOLE} or {IGNORE}",
        )
    try:
        shapes = [
            {"label": label, "points": ring.tolist()}
            for at, label in labels.items()
            if fold(label or "") not in _BACKGROUND
            for ring in mask_rings(numbers == at, np.zeros(2))
        ]
    except ShapeError as error:
        raise BadFileError("bad_label_file", f"one class {error}") from error
    size = numbers.shape[1], numbers.shape[0]
    return LabelFile(
        image_path=path.name, shapes=Raw(msgspec.json.encode(shapes)), stated_size=size
    )


def _label(keys: list[str], names: ClassNames) -> str | None:
    """`keys` are a value's number or colour, and for a palette then its colour."""
    if named := [names[key] for key in reversed(keys) if key in names]:
        return named[0]
    if keys[0] == "0":
        return HOLE
    if len(keys) > 1 and keys[0] == str(_VOID) and keys[1] != str(_VOID):
        return IGNORE
    return None if names else keys[0]


def _decoded(path: Path) -> tuple[NDArray[np.uint8], dict[int, list[str]]]:
    """Each pixel's place among the mask's values, and how each value may be spelt."""
    try:
        with Image.open(io.BytesIO(read_label_bytes(path))) as image:
            if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                raise ValueError(f"it is over the limit of {MAX_MEGAPIXELS} megapixels")
            palette, coloured = image.getpalette(), len(image.getbands()) > 1
            values = _packed(image) if coloured else np.asarray(image)
    except (OSError, ValueError, SyntaxError) as error:
        raise BadFileError("bad_label_file", f"cannot be read as a mask: {error}") from error
    values = values * np.uint8(255) if values.dtype == bool else values
    found = np.union1d(values[:, 0], values[:, 1:][values[:, 1:] != values[:, :-1]])
    if len(found) > MOST_VALUES:
        raise BadFileError(
            "bad_label_file",
            f"has {len(found):,} values, so it is a photo, or a mask that was smoothed or saved "
            "as JPEG. Export it as PNG",
        )
    spellings = {
        at: [colour_key(*int(value).to_bytes(3)) if coloured else f"{value:g}"]
        + (
            [colour_key(*own)]
            if palette and len(own := palette[3 * value : 3 * value + 3]) == 3
            else []
        )
        for at, value in enumerate(found.tolist())
    }
    return found.searchsorted(values).astype(np.uint8), spellings


def _packed(image: Image.Image) -> NDArray[Any]:
    """Each colour as one number. What is transparent is background."""
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), -1, 0)
    return (red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue) * (alpha > 0)
