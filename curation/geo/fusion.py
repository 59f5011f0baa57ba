"""Fuses overlapping frames on the ground: their probabilities, and their pictures."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.curation.geo.camera import Floats
from cropscout.curation.geo.rasters import Grid, writing
from cropscout.curation.geo.warping import Warper
from cropscout.curation.images.load import Pixels

LEVELS = 255

# By class number: (y, x, 2) bytes, which are the probability and whether it is outlined.
Bands = Mapping[int, NDArray[np.uint8]]


def write_heat(
    path: Path,
    grid: Grid,
    warper: Warper,
    classes: Sequence[str],
    bands_of: Callable[[int], Bands],
    cut: float,
    track: Track,
) -> Floats:
    """Writes the weighted mean of the looks, and returns the cut for each class.

    Two looks at a plant never quite coincide, so a mean is blurred, and the frames' own `cut` would
    shrink small plants as the overlap grows. Each class's cut gives it the area that its frames
    outline, with shared ground counted once. It stays high enough to drop what few looks saw.
    """

    def fused(window: Any) -> tuple[NDArray[np.uint8], NDArray[np.bool_], Floats]:
        total = np.zeros((window.height, window.width), np.float32)
        sums = np.zeros((len(classes), *total.shape, 2), np.float32)
        for look in warper.looks(grid, window):
            total[look.part] += look.weight
            for number, band in bands_of(look.frame).items():
                sums[number][look.part] += look.of(band) * look.weight[..., None]
        sums /= np.where(total > 0, total, 1)[..., None]
        outlined = sums[..., 1].sum(axis=(1, 2), dtype=float) / LEVELS
        return sums[..., 0].round().astype(np.uint8), total > 0, outlined

    wanted, counts = np.zeros(len(classes)), np.zeros(len(classes) * (LEVELS + 1), int)
    profile = {"dtype": "float32", "nodata": np.nan, "compress": "deflate", "zlevel": 1}
    with writing(path, grid, classes, **profile) as file:
        for window, (heat, seen, outlined) in _by_tile(fused, grid, warper, "Mapping", track):
            file.write(np.where(seen, heat / np.float32(LEVELS), np.nan), window=window)
            some = heat[:, heat.any(axis=0)]
            levels = some.sum(axis=0, dtype=int).clip(max=LEVELS)
            counts += np.bincount(
                some.argmax(axis=0) * (LEVELS + 1) + levels, minlength=len(counts)
            )
            wanted += outlined
    above = counts.reshape(len(classes), -1)[:, ::-1].cumsum(axis=1)[:, ::-1]
    levels = np.arange(max(1, int(LEVELS * cut / 2)), int(LEVELS * (1 + cut) / 2) + 1)[::-1]
    return (levels[np.abs(above[:, levels] - wanted[:, None]).argmin(axis=1)] - 0.5) / LEVELS


def write_mosaic(
    path: Path, grid: Grid, warper: Warper, picture_of: Callable[[int], Pixels], track: Track
) -> None:
    """Each cell is from its best look alone, since a mean would blur it."""

    def fused(window: Any) -> tuple[Pixels, NDArray[np.bool_]]:
        best = np.zeros((window.height, window.width), np.float32)
        pixels = np.zeros((*best.shape, 3), np.uint8)
        for look in warper.looks(grid, window):
            if (better := look.weight > best[look.part]).any():
                np.maximum(best[look.part], look.weight, out=best[look.part])
                np.copyto(
                    pixels[look.part], look.of(picture_of(look.frame)), where=better[..., None]
                )
        return pixels, best > 0

    profile = {"dtype": "uint8", "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85}
    with writing(path, grid, ["red", "green", "blue"], **profile) as file:
        for window, (pixels, seen) in _by_tile(fused, grid, warper, "Making the mosaic", track):
            file.write(pixels.transpose(2, 0, 1), window=window)
            file.write_mask(seen, window=window)


def _by_tile(
    work: Callable[[Any], Any], grid: Grid, warper: Warper, title: str, track: Track
) -> Any:
    tiles = grid.tiles(warper.footprints)
    for window, result in track(attempt_each(work, tiles), title, len(tiles)):
        if isinstance(result, BadFileError):
            raise result
        yield window, result
