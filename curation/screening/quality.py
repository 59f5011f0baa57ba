"""What screening needs to know of a frame's pixels, taken from one decode at reduced scale."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from cropscout.curation.coco import Frame, Picture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.curation.images.load import Pixels, holds
from cropscout.curation.images.thumbnails import save_thumbnail, thumbnail_path
from cropscout.curation.images.views import Views
from cropscout.curation.screening.duplicates import signature

WORKING_SIDE = 320  # the long side is at least this, and an eighth of the frame's
WASHED_OUT = 245
NOISE = 2.0
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


class Quality(Struct):
    """`brightness` is the mean grey of 255, and `washed_out` the share of nearly white pixels.

    `contrast` is the grey's deviation over its mean. `replaced` is another picture's file.
    """

    corrupt: str = ""
    brightness: float = 0
    washed_out: float = 0
    sharpness: float | None = None
    signature: bytes = b""
    contrast: float = 0
    replaced: bool = False


def measure_quality(
    frames: Sequence[Frame], views: Views, cache: Path, track: Track
) -> dict[str, Quality]:
    """By file name. Only pictures that the cache does not know are decoded, each once."""
    file_cache = FileCache(cache / "screening.json")
    keys = {frame.id: digest([views.stamp(frame), views.value_ranges]) for frame in frames}
    found = {key: file_cache.recall(key, Quality) for key in keys.values()}
    unknown = {keys[frame.id]: frame for frame in frames if found[keys[frame.id]] is None}
    results = attempt_each(lambda key: _measure(unknown[key], views, cache), unknown)
    try:
        for key, result in track(results, "Screening frames", len(unknown)):
            if isinstance(result, BadFileError):  # not kept, since a disk may come back
                found[key] = Quality(corrupt=str(result))
            else:
                found[key] = file_cache.keep(key, result)
    finally:
        file_cache.save()
    return {frame.file_name: found[keys[frame.id]] or Quality() for frame in frames}


def sharpness(grey: NDArray[np.generic]) -> float | None:
    """The finest detail as a share of detail twice as coarse, in the worst of four directions.

    Unlike the Laplacian's variance, it does not depend on contrast, so a smooth bare field is
    sharp. Motion blurs along one direction only. None where there is nothing to measure.
    """
    values, noise = grey.astype(np.float32), NOISE
    while min(values.shape) >= 32:
        steps = [(_detail(values, y, x), _detail(values, 2 * y, 2 * x)) for y, x in _DIRECTIONS]
        # Rounding and JPEG add fine grain even to a blurred frame.
        if shares := [
            max(fine - noise, 0) / (coarse - noise) for fine, coarse in steps if coarse > 4 * noise
        ]:
            return min(shares) ** 0.5
        # Too little detail to judge: look at half the scale, where the grain is weaker.
        halved = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        values, noise = halved.astype(np.float32), noise / 2
    return None


def _detail(values: NDArray[np.float32], dy: int, dx: int) -> float:
    """The mean square of the second difference at this step."""
    height, width = values.shape
    ahead, centre, behind = (
        values[2 + y : height - 2 + y, 2 + x : width - 2 + x]
        for y, x in ((dy, dx), (0, 0), (-dy, -dx))
    )
    return (
        4
        * cv2.norm(cv2.addWeighted(ahead, 0.5, behind, 0.5, 0), centre, cv2.NORM_L2SQR)
        / centre.size
    )


def quality_of(frame: Frame, views: Views) -> Quality:
    """Of a frame that is known to decode, without the signature."""
    return replace(
        _of_pixels(views.first(frame, _working_size(frame), strict=False)), signature=b""
    )


def _measure(frame: Frame, views: Views, cache: Path) -> Quality:
    # Or another picture's thumbnail, signature and tokens would be stored as this one's.
    if not all(holds(path, picture) for path, picture in views.files(frame)):
        return Quality(replaced=True)
    size = _working_size(frame)
    try:
        pixels = views.first(frame, size)
        if frame.second_view:
            views.second(frame, _working_size(frame.second_view))
    except BadFileError as error:
        save_thumbnail(views.first(frame, size, strict=False), thumbnail_path(frame, views, cache))
        return Quality(corrupt=str(error))
    save_thumbnail(pixels, thumbnail_path(frame, views, cache))
    return _of_pixels(pixels)


def _of_pixels(pixels: Pixels) -> Quality:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return Quality(
        brightness=(mean := cv2.mean(grey)[0]),
        contrast=float(cv2.meanStdDev(grey)[1].item()) / max(mean, 1),
        washed_out=int(np.count_nonzero(grey >= WASHED_OUT)) / grey.size,
        sharpness=sharpness(grey),
        signature=signature(grey),
    )


def reduction(picture: Picture) -> int:
    """One of the factors at which a JPEG decodes fastest, and still has every byte read."""
    long_side = max(picture.width, picture.height)
    return max((by for by in (2, 4, 8) if long_side / by >= WORKING_SIDE), default=1)


def _working_size(picture: Picture) -> tuple[int, int]:
    shrink = reduction(picture)
    return -(-picture.width // shrink), -(-picture.height // shrink)
