"""Pictures for people: a heat map over its frame, and a crop around a region."""

import base64

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from cropscout.curation.coco import Polygons
from cropscout.curation.images.load import Pixels, fit_within

HEAT, DRAWN, FOUND = (255, 0, 200), (0, 230, 255), (255, 255, 255)  # none is a crop's colour
CROP_SIDE = 240
_MOST_TINT = 0.5


def heat_picture(
    pixels: Pixels,
    heat: NDArray[np.float32],
    threshold: float,
    size_wh: tuple[int, int],
    long_side: int,
    drawn: Polygons | None = None,
) -> Pixels:
    """Tinted by the heat, with a line at the threshold. `drawn` are in pixels of `size_wh`."""
    size = fit_within(size_wh, long_side)
    picture = cv2.resize(
        pixels,
        size,
        interpolation=cv2.INTER_AREA if pixels.shape[1] > 1.5 * size[0] else cv2.INTER_LINEAR,
    )
    fine = cv2.resize(heat, size, interpolation=cv2.INTER_LINEAR)
    tint = fine * np.float32(_MOST_TINT)
    picture = cv2.blendLinear(
        picture, np.tile(np.array(HEAT, np.uint8), (size[1], size[0], 1)), 1 - tint, tint
    )
    contours, _ = cv2.findContours(
        (fine >= threshold).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
    )
    thickness = 2
    cv2.polylines(picture, contours, True, FOUND, thickness, cv2.LINE_AA)
    rings = [np.reshape(each, (-1, 2)) * np.divide(size, size_wh) for each in drawn or []]
    cv2.polylines(
        picture,
        [ring.round().astype(np.int32) for ring in rings],
        True,
        DRAWN,
        thickness,
        cv2.LINE_AA,
    )
    return np.asarray(picture, dtype=np.uint8)


def crop_picture(pixels: Pixels, outline: list[float], size_wh: tuple[int, int]) -> Pixels:
    """A square around an outline that is in pixels of `size_wh`, with some ground beside it."""
    shape = np.array(pixels.shape[1::-1])
    ring = np.reshape(outline, (-1, 2)) * shape / size_wh
    side = min(shape.min(), max(CROP_SIDE * 2 // 3, int(1.5 * np.ptp(ring, axis=0).max())))
    corner = ((ring.min(axis=0) + ring.max(axis=0) - side) // 2).clip(0, shape - side).astype(int)
    square = pixels[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    method = cv2.INTER_AREA if side > CROP_SIDE else cv2.INTER_CUBIC
    crop = cv2.resize(square, (CROP_SIDE, CROP_SIDE), interpolation=method)
    moved = ((ring - corner) * CROP_SIDE / side).round().astype(np.int32)
    for colour, thickness in ((HEAT, 3), (FOUND, 1)):
        cv2.polylines(crop, [moved], True, colour, thickness, cv2.LINE_AA)
    return np.asarray(crop, dtype=np.uint8)


def as_jpeg(pixels: Pixels) -> bytes:
    return simplejpeg.encode_jpeg(pixels, colorsubsampling="420")


def as_uri(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
