"""Small JPEGs for the App, whose grid would crawl on originals, and which cannot show TIFF."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import simplejpeg

from curation.coco import Frame
from curation.errors import BadFileError
from curation.files import digest, replacing
from curation.images import fit_within, read_header
from curation.parallel import attempt_each
from curation.sources import is_image
from curation.views import Views

THUMBNAIL_SIDE, PREVIEW_SIDE = 512, 4096


def make_previews(
    frames: Sequence[Frame], views: Views, folder: Path
) -> Iterator[tuple[Frame, tuple[Path, Path]]]:
    """Yield each frame with its picture for the viewer and its thumbnail."""

    def preview(frame: Frame, side: int) -> Path:
        path = folder / f"{digest([views.stamp(frame), views.value_ranges, side])}.jpg"
        if not path.exists():
            width, height = fit_within(frame.size_wh, side)
            try:
                pixels = views.first(frame, (width, height), strict=False)
            except BadFileError:
                pixels = np.full((height, width, 3), 128, np.uint8)
            with replacing(path, durable=False) as temporary:
                temporary.write_bytes(simplejpeg.encode_jpeg(pixels))
        return path

    def both(frame: Frame) -> tuple[Path, Path]:
        original = views.folder / frame.file_name
        shown = original if _browser_shows(original) else preview(frame, PREVIEW_SIDE)
        return shown, preview(frame, THUMBNAIL_SIDE)

    for frame, paths in attempt_each(both, frames):
        assert not isinstance(paths, BadFileError)  # `both` has an answer for every file
        yield frame, paths


def _browser_shows(path: Path) -> bool:
    try:
        header = read_header(path)
    except BadFileError:
        return False
    return is_image(path.name) and header.format != "TIFF" and not header.deep
