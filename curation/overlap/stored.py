"""Pictures' features on disk: each frame's in the cache, and a run's in one file."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import replacing
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.curation.images.load import load_image
from cropscout.curation.images.thumbnails import small_copy
from cropscout.curation.images.views import Views
from cropscout.curation.overlap.features import (
    FEATURE,
    Features,
    PictureFeatures,
    features_of_ground,
)


def features_of_frames(
    frames: Sequence[Frame], views: Views, cache: Path, track: Track
) -> list[PictureFeatures]:
    """From the thumbnails that screening made, so no frame is decoded again."""

    def features(frame: Frame) -> Features:
        thumbnail = small_copy(frame, views, cache)
        path = cache / "features" / f"{thumbnail.stem}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.load(path)
        found = features_of_ground(load_image(thumbnail))
        with replacing(path, durable=False) as temporary:
            np.save(temporary, found)
        return found

    results = track(attempt_each(features, frames), "Finding features", len(frames))
    return [
        PictureFeatures(
            frame.pixels_key,
            frame.size_wh,
            np.zeros(0, FEATURE) if isinstance(found, BadFileError) else found,
        )
        for frame, found in results
    ]


def write_features(path: Path, pictures: Sequence[PictureFeatures], days: Sequence[str]) -> None:
    keys, sizes, features = zip(*pictures, strict=True)
    counts = list(map(len, features))
    np.savez(
        path, keys=keys, sizes=sizes, days=days, counts=counts, features=np.concatenate(features)
    )


def read_features(path: Path) -> tuple[list[PictureFeatures], list[str]]:
    """The pictures, and the day of each."""
    try:
        with np.load(path) as stored:
            features = np.split(stored["features"], stored["counts"].cumsum()[:-1])
            sizes = [(width, height) for width, height in stored["sizes"].tolist()]
            pictures = map(PictureFeatures, stored["keys"].tolist(), sizes, features)
            return list(pictures), stored["days"].tolist()
    except (BadZipFile, ValueError, EOFError, KeyError) as error:
        raise UserError(f"{path} is damaged: {error}.") from error
