"""A picture's local features: SIFT, on a small copy of even contrast, with 256-bit descriptors."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cropscout.curation.geo.camera import Floats
from cropscout.curation.images.load import Pixels

PIXELS, MOST_ZOOM = 256**2, 1.5
FEATURES, BITS = 600, 256
_BLUR = 25  # pixels; slower changes are light, and not ground

# `xy` are from the picture's centre, in units of the square root of its area.
FEATURE = np.dtype([("xy", np.float16, 2), ("bits", np.uint64, BITS // 64)])
Features = NDArray[Any]


class PictureFeatures(NamedTuple):
    """`key` stands for the pixels."""

    key: str
    size_wh: tuple[int, int]
    features: Features


def features_of_ground(pixels: Pixels, area: int = PIXELS, count: int = FEATURES) -> Features:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    zoom = min(MOST_ZOOM, (area / grey.size) ** 0.5)
    size = [max(1, round(side * zoom)) for side in grey.shape[::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    small = cv2.resize(grey.astype(np.float32), size, interpolation=method)
    places, descriptors = _sift(small, count)
    features = np.zeros(len(places), FEATURE)
    features["xy"] = (places + 0.5 - np.divide(size, 2)) / np.sqrt(np.prod(size))
    mean, planes = _hashing()
    features["bits"] = np.packbits((descriptors - mean) @ planes > 0, axis=1).view(np.uint64)
    return features


def half_sides(sizes_wh: Sequence[tuple[int, int]]) -> Floats:
    """(picture, xy) of each one's corner, in the units of its features."""
    sizes = np.array(sizes_wh, float).reshape(-1, 2)
    return sizes / (2 * np.sqrt(sizes.prod(axis=1, keepdims=True)))


def _sift(grey: NDArray[Any], count: int = FEATURES) -> tuple[Floats, NDArray[np.float32]]:
    """Evening out the contrast gives bare soil as many features as the hedge beside it."""
    detail = grey - cv2.blur(grey, (_BLUR, _BLUR))
    even = 128 + 32 * detail / (cv2.blur(np.abs(detail), (2 * _BLUR - 9,) * 2) + 0.4)
    sift = cv2.SIFT.create(count, 3, 0.02)
    points, found = sift.detectAndCompute(even.clip(0, 255).astype(np.uint8), None)
    descriptors = np.asarray(found if points else np.zeros((0, 128)), np.float32)[:count]
    places = np.array([each.pt for each in points[:count]]).reshape(-1, 2)
    return places, np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(min=1))


@cache
def _hashing() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A centre and planes through it, from generated texture, so that they never change."""
    random = np.random.RandomState(0)  # whose numbers NumPy keeps the same for good
    clouds = (
        cv2.GaussianBlur(random.normal(size=(256, 256)), (0, 0), blur) for blur in (0.7, 1, 1.5, 2)
    )
    samples = np.vstack([_sift(100 * each.astype(np.float32))[1] for each in clouds])
    spreads, axes = np.linalg.eigh(np.cov(samples.T))
    whitening = axes * (spreads + spreads.mean()) ** -0.5 @ axes.T
    planes = []
    for _ in range(BITS // 128):
        left, _, right = np.linalg.svd(random.normal(size=(128, 128)))
        planes.append(whitening @ left @ right)
    return samples.mean(axis=0), np.hstack(planes).astype(np.float32)
