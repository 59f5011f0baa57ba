"""Pictures for people: a heat map over its frame, and a crop around a region."""

import base64
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cropscout.curation.coco import Polygons
from cropscout.curation.images.load import Pixels, fit_within

HEAT, DRAWN, FOUND = (255, 0, 200), (0, 230, 255), (255, 255, 255)  # none is a crop's colour
CROP_SIDE = 240
CLASS_COLOURS = (FOUND, (255, 214, 0), (255, 110, 40), (150, 130, 255), (255, 150, 200), (0, 0, 0))
_MOST_TINT = 0.35
_FRACTION_BITS = 3

Colour = tuple[int, int, int]


def colour_of(class_number: int) -> Colour:
    return CLASS_COLOURS[class_number % len(CLASS_COLOURS)]


def heat_picture(
    pixels: Pixels,
    heat: NDArray[np.float32],
    found: Mapping[str, Polygons],
    size_wh: tuple[int, int],
    long_side: int,
    drawn: Polygons | None = None,
) -> Pixels:
    """Tinted by the heat. `found` has each class's outlines, in pixels of `size_wh`."""
    size = fit_within(size_wh, long_side)
    picture = cv2.resize(
        pixels,
        size,
        interpolation=cv2.INTER_AREA if pixels.shape[1] > 1.5 * size[0] else cv2.INTER_LINEAR,
    )
    tint = cv2.resize(heat, size, interpolation=cv2.INTER_LINEAR) * np.float32(_MOST_TINT)
    picture = cv2.blendLinear(
        picture, np.tile(np.array(HEAT, np.uint8), (size[1], size[0], 1)), 1 - tint, tint
    )
    lines = [(DRAWN, drawn or []), *((colour_of(at), own) for at, own in enumerate(found.values()))]
    for colour, polygons in lines:
        rings = [np.reshape(each, (-1, 2)) * np.divide(size, size_wh) - 0.5 for each in polygons]
        exact = [(ring * 2**_FRACTION_BITS).round().astype(np.int32) for ring in rings]
        cv2.polylines(
            picture, exact, True, colour, 1 + (max(size) > 600), cv2.LINE_AA, _FRACTION_BITS
        )
    return _with_legend(np.asarray(picture, dtype=np.uint8), found)


def _with_legend(picture: Pixels, found: Mapping[str, Polygons]) -> Pixels:
    image, top = Image.fromarray(picture), 4.0
    draw, height = ImageDraw.Draw(image), max(12, len(picture) // 36)
    for number, (label, polygons) in enumerate(found.items()):
        if polygons and len(found) > 1:
            style: dict[str, Any] = {"font_size": height, "stroke_width": 2, "stroke_fill": "black"}
            draw.text((6, top), " ".join(label.split())[:60], colour_of(number), **style)
            top += 1.25 * height
    return np.array(image)


def crop_picture(
    pixels: Pixels, outline: list[float], peak: tuple[float, float], size_wh: tuple[int, int]
) -> Pixels:
    """A square around an outline that is in pixels of `size_wh`, with some ground beside it."""
    shape = np.array(pixels.shape[1::-1])
    ring = np.reshape(outline, (-1, 2)) * shape / size_wh
    side = min(shape.min(), max(CROP_SIDE * 2 // 3, int(1.5 * np.ptp(ring, axis=0).max())))
    at = np.multiply(peak, shape) / size_wh  # which stays in view if the outline does not fit
    middle = ((ring.min(axis=0) + ring.max(axis=0)) / 2).clip(at - 0.4 * side, at + 0.4 * side)
    corner = (middle - side / 2).clip(0, shape - side).astype(int)
    square = pixels[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    method = cv2.INTER_AREA if side > CROP_SIDE else cv2.INTER_CUBIC
    crop = cv2.resize(square, (CROP_SIDE, CROP_SIDE), interpolation=method)
    moved = ((ring - corner) * CROP_SIDE / side).round().astype(np.int32)
    for colour, thickness in ((HEAT, 3), (FOUND, 1)):
        cv2.polylines(crop, [moved], True, colour, thickness, cv2.LINE_AA)
    return np.asarray(crop, dtype=np.uint8)


def as_jpeg(pixels: Pixels) -> bytes:
    return simplejpeg.encode_jpeg(pixels, colorsubsampling="420")


def as_uri(picture: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
