"""Small JPEGs: for matching, and for the App, which crawls on originals and cannot show TIFF."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest, is_image, replacing
from cropscout.curation.common.parallel import attempt_each
from cropscout.curation.images.load import Pixels, fit_within, read_header
from cropscout.curation.images.overlays import as_jpeg
from cropscout.curation.images.views import Views

THUMBNAIL_SIDE, PREVIEW_SIDE = 512, 4096


def thumbnail_path(frame: Frame, views: Views, cache: Path, side: int = THUMBNAIL_SIDE) -> Path:
    return cache / "thumbnails" / f"{digest([frame.pixels_key, views.value_ranges, side])}.jpg"


def save_thumbnail(pixels: Pixels, path: Path, side: int = THUMBNAIL_SIDE) -> None:
    size = fit_within((pixels.shape[1], pixels.shape[0]), side)
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    with replacing(path, durable=False) as temporary:
        temporary.write_bytes(as_jpeg(np.asarray(small, np.uint8)))


def small_copy(frame: Frame, views: Views, cache: Path, side: int = THUMBNAIL_SIDE) -> Path:
    """It is made if it is not there, and is plain grey for a frame that cannot be read."""
    if not (path := thumbnail_path(frame, views, cache, side)).exists():
        width, height = fit_within(frame.size_wh, side)
        try:
            pixels = views.first(frame, (width, height), strict=False)
        except BadFileError:
            pixels = np.full((height, width, 3), 128, np.uint8)
        save_thumbnail(pixels, path, side)
    return path


def make_previews(
    frames: Sequence[Frame], views: Views, cache: Path
) -> Iterator[tuple[Frame, tuple[Path, Path]]]:
    """Yield each frame with its picture for the viewer, and the thumbnail that screening made."""

    def both(frame: Frame) -> tuple[Path, Path]:
        shown = views.folder / frame.file_name
        if not _browser_shows(shown):
            shown = small_copy(frame, views, cache, PREVIEW_SIDE)
        return shown, small_copy(frame, views, cache)

    for frame, paths in attempt_each(both, frames):
        assert not isinstance(paths, BadFileError)  # `both` has an answer for every file
        yield frame, paths


def _browser_shows(path: Path) -> bool:
    try:
        header = read_header(path)
    except BadFileError:
        return False
    return is_image(path.name) and header.format != "TIFF" and not header.high_depth
