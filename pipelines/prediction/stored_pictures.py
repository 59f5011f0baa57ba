"""What is kept of each frame for the maps and the page, since the frame itself may be archived."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import digest, replacing
from cropscout.curation.images.load import Pixels, fit_within, load_image, resize
from cropscout.curation.images.overlays import as_jpeg, crop_picture, heat_picture
from cropscout.curation.images.views import Views
from cropscout.curation.overlap.features import FEATURE, Features
from cropscout.curation.overlap.ties import tie_features
from cropscout.model.detector import Heat
from cropscout.pipelines.features.regions import by_class
from cropscout.pipelines.prediction.journal import HEAT, Finding
from cropscout.pipelines.prediction.out_folder import OutFolder

HEAT_MAP_SIDE, THUMBNAIL_SIDE, MOST_CELLS = 1600, 800, 2048
CROPS = 12  # of a frame's largest regions


def save_probabilities(out: OutFolder, key: str, heat: Heat) -> None:
    size = fit_within((heat.cells.shape[1], heat.cells.shape[0]), MOST_CELLS)
    bands = [
        resize(cv2.convertScaleAbs(heat.cells * each, alpha=255), size) for each in heat.classes
    ]
    _save(out.probabilities(key), cv2.imencode(".png", np.vstack(bands))[1].tobytes())


def load_probabilities(out: OutFolder, finding: Finding) -> NDArray[np.uint8]:
    """(class, y, x), of 255."""
    path = out.probabilities(finding.key)
    bands = (
        cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
        if path.stat().st_size
        else None
    )
    if bands is None:
        path.unlink()
        raise BadFileError("corrupt", f"{path} was damaged. Run the command again, to replace it")
    return np.asarray(bands, np.uint8).reshape(len(finding.classes), -1, bands.shape[1])


def draw(out: OutFolder, finding: Finding, frame: Frame, pixels: Pixels) -> str:
    """Returns the heat map's digest. It is written last, to vouch for the crops."""
    for index in np.argsort([-each.area for each in finding.regions])[:CROPS].tolist():
        region = finding.regions[index]
        crop = crop_picture(pixels, region.outline, region.centre, frame.size_wh)
        _save(out.picture(finding.key, index), as_jpeg(crop))
    heat = load_probabilities(out, finding).sum(axis=0, dtype=np.float32).clip(max=255) / 255
    found = by_class(finding.regions, finding.classes)
    picture = heat_picture(pixels, heat, found, frame.size_wh, HEAT_MAP_SIDE)
    return _save(out.picture(finding.key, HEAT), as_jpeg(picture))


def save_ground(out: OutFolder, frame: Frame, views: Views) -> None:
    """A thumbnail for the mosaic, and then the features that align it."""
    if frame.placed and not (path := out.features(frame.pixels_key)).exists():
        small = views.first(frame, fit_within(frame.size_wh, THUMBNAIL_SIDE), strict=False)
        _save(out.thumbnail(frame.pixels_key), as_jpeg(small))
        with replacing(path, durable=False) as temporary:
            exact = frame.capture and frame.capture.orthorectified
            np.save(temporary, np.zeros(0, FEATURE) if exact else tie_features(small))


def load_features(out: OutFolder, frame: Frame) -> Features:
    """None for a frame that release 0.3.0 scored."""
    try:
        return np.load(out.features(frame.pixels_key))
    except (OSError, ValueError, EOFError):
        return np.zeros(0, FEATURE)


def load_thumbnail(out: OutFolder, frame: Frame) -> Pixels:
    try:
        return load_image(out.thumbnail(frame.pixels_key), strict=False)
    except BadFileError:
        return np.zeros((1, 1, 3), np.uint8)


def _save(path: Path, content: bytes) -> str:
    with replacing(path, durable=False) as temporary:
        temporary.write_bytes(content)
    return digest(content)
