"""Lays a second camera's picture on its frame, from the edges that the two share."""

import cv2
import numpy as np
from numpy.typing import NDArray

from cropscout.curation.coco import Placement
from cropscout.curation.images.load import Pixels

SIDE = 192  # the frame's long side, for the search
ZOOMS = 1.035 ** np.arange(-10, 11)  # around the two pictures having the same width
MAX_SHIFT = 0.25  # of the frame's sides
MIN_PEAK = 6.0  # standard deviations above the other places


def register(first: Pixels, second: Pixels) -> Placement | None:
    """Find a zoom and a shift. None where no place stands out."""
    height, width = first.shape[:2]
    if min(height, width) < 16:
        return None
    frame = _edges(first)
    found: Placement | None = None
    strongest = MIN_PEAK
    for zoom in ZOOMS:
        size = np.round(zoom * width * np.array([1, second.shape[0] / second.shape[1]])).astype(int)
        if not 8 <= size[1] <= 2 * SIDE:
            continue
        template = _edges(cv2.resize(second, size.tolist(), interpolation=cv2.INTER_AREA))
        pad_x, pad_y = (
            np.maximum(0, size - (width, height)) // 2 + MAX_SHIFT * np.array([width, height])
        ).astype(int)
        padded = np.pad(frame, ((pad_y, pad_y), (pad_x, pad_x), (0, 0)))
        match = cv2.matchTemplate(padded, template, cv2.TM_CCORR)
        y, x = np.unravel_index(match.argmax(), match.shape)
        if (peak := (match[y, x] - match.mean()) / (match.std() + 1e-9)) > strongest:
            shares = np.array([x - pad_x, y - pad_y, *size]) / (width, height, width, height)
            strongest, found = peak, Placement(*shares.round(4).tolist())
    return found


def laid_on_frame(second: Pixels, at: Placement, size_wh: tuple[int, int]) -> Pixels:
    """`second` has been resized to its place. Ground that it misses repeats its edge."""
    shift = np.array(
        [[1, 0, round(at.left * size_wh[0])], [0, 1, round(at.top * size_wh[1])]], float
    )
    laid = cv2.warpAffine(
        second, shift, size_wh, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(laid, dtype=np.uint8)


def _edges(pixels: NDArray[np.generic]) -> NDArray[np.float32]:
    """Gradients with doubled angles, since what is dark in one band is bright in another."""
    values = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1)
    slopes = cv2.Sobel(values, -1, 1, 0) + 1j * cv2.Sobel(values, -1, 0, 1)
    doubled = np.square(slopes).sum(axis=2)
    doubled /= np.abs(doubled) + np.abs(doubled).mean() + 1e-6
    field = np.dstack([doubled.real, doubled.imag]).astype(np.float32)
    return field - cv2.GaussianBlur(field, (0, 0), 6)  # crop rows would match anywhere
