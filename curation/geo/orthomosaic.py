"""An orthomosaic of any size and coordinate system, read as north-up frames that overlap."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio import warp
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT

from cropscout.curation.coco import Capture, Frame
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.files import suffix
from cropscout.curation.geo.camera import ground_sides, poses_of
from cropscout.curation.geo.earth import WGS84, Plane
from cropscout.curation.images.load import Pixels, ValueRanges, as_bytes

MAX_KILOMETRES = 7
_FIELD_OF_VIEW = 2.0  # of the camera that would have taken a frame; any will do
_CACHE_BYTES = 128 * 2**20
_LEAST_COLLAR = np.ones((15, 15), np.uint8)  # pure black that is narrower is a shadow


def is_orthomosaic(path: Path) -> bool:
    if suffix(path.name) not in (".tif", ".tiff") or not path.is_file():
        return False
    with warnings.catch_warnings(action="ignore"), _opened(path) as file:
        return bool(file.crs)


class Orthomosaic:
    """`resolution` is the metres across its pixel, and `corner` its top left on the `plane`."""

    def __init__(self, path: Path, value_ranges: ValueRanges) -> None:
        self.path, self._value_ranges = path, value_ranges
        with _opened(path) as file:
            if not (file.crs.is_geographic or file.crs.is_projected):
                raise BadFileError(
                    "no_crs", "its coordinate system is a local one, with no place on Earth"
                )
            x, y = file.xy(file.height // 2, file.width // 2)
            self.plane = Plane.around(*np.ravel(warp.transform(file.crs, WGS84, [x], [y])))
            columns, rows = np.array([[0, 1, 1, 0], [0, 0, 1, 1]]) * [[file.width], [file.height]]
            corners = np.transpose(
                warp.transform(file.crs, self.plane.epsg, *file.transform @ (columns, rows))
            )
            self._span = np.ptp(corners, axis=0)
            if not self._span.max() <= 1000 * MAX_KILOMETRES:
                raise BadFileError(
                    "too_large", f"it spans over {MAX_KILOMETRES} km. Clip it to the field"
                )
            self.corner = corners[:, 0].min(), corners[:, 1].max()
            self.resolution = math.sqrt(shapely.Polygon(corners).area / file.width / file.height)
            self._bands, self._alpha = _colour_bands(file)
            self._declares_empty = (
                bool(self._alpha) or MaskFlags.all_valid not in file.mask_flag_enums[0]
            )
            last = file.read(
                self._bands, window=((file.height - 1, file.height), (file.width - 1, file.width))
            )
            self._as_bytes(last)

    def frames(self, resolution: float, side: int, overlap: int, step: int) -> Iterator[Frame]:
        """At most `side` pixels wide and high, in multiples of `step`. They have no fingerprint."""
        lengths = np.ceil(self._span / resolution - 1e-3).astype(int)
        counts = np.ceil((lengths - overlap) / (side - overlap)).clip(min=1).astype(int)
        size = np.ceil((lengths + (counts - 1) * overlap) / counts / step).astype(int) * step
        for row, column in np.ndindex(counts[1], counts[0]):
            middle = (size - overlap) * (column, row) + size / 2
            place = self.plane.degrees(
                shapely.Point(middle * (resolution, -resolution) + self.corner), 14
            )
            capture = Capture(
                None, None, place.y, place.x, 1, 0, -90, None, _FIELD_OF_VIEW, orthorectified=True
            )
            name = f"{self.path.stem}/row{row + 1}_column{column + 1}"
            frame = Frame(
                name, int(size[0]), int(size[1]), "", id=0, anomalous=None, capture=capture
            )
            pose, _ = self.plane.cameras(poses_of([frame]))
            capture.heading = -pose.heading.item()
            capture.height_above_ground = float(size.max() * resolution / ground_sides(pose).item())
            yield frame

    def read(self, frame: Frame, size_wh: tuple[int, int]) -> tuple[Pixels, NDArray[np.bool_]]:
        """The pixels, and which have data. The others get the mean colour, which is no anomaly."""
        pose, [centre] = self.plane.cameras(poses_of([frame]))
        span = ground_sides(pose) * frame.size_wh / max(frame.size_wh)
        (width, height), (left, top) = span / size_wh, centre + span * (-0.5, 0.5)
        method = Resampling.average if width > 1.5 * self.resolution else Resampling.cubic
        target = {
            "crs": self.plane.epsg,
            "transform": rasterio.Affine(width, 0, left, 0, -height, top),
        }
        target |= {"width": size_wh[0], "height": size_wh[1], "resampling": method}
        with _opened(self.path) as file:
            add_alpha = ColorInterp.alpha not in file.colorinterp
            with WarpedVRT(file, add_alpha=add_alpha, **target) as warped:
                values = warped.read()
                valid = values[warped.colorinterp.index(ColorInterp.alpha)] > 0
        if self._alpha:
            valid &= values[self._alpha - 1] > 0
        values = values[np.subtract(self._bands, 1)]
        valid &= np.isfinite(values).all(axis=0)
        if not self._declares_empty:
            black = (~values.any(axis=0)).view(np.uint8)
            valid &= cv2.morphologyEx(black, cv2.MORPH_OPEN, _LEAST_COLLAR) == 0
        pixels = np.ascontiguousarray(self._as_bytes(values).transpose(1, 2, 0))
        if valid.any() and not valid.all():
            pixels[~valid] = cv2.mean(pixels, valid.view(np.uint8))[:3]
        return pixels, valid

    def _as_bytes(self, values: NDArray[Any]) -> Pixels:
        return (
            values
            if values.dtype == np.uint8
            else as_bytes(values, values.dtype.name, self._value_ranges)
        )


def _colour_bands(file: Any) -> tuple[list[int], int | None]:
    """Red, green and blue, and any alpha. An unnamed band of only 0 and 255 is one."""
    kinds = dict(zip(file.indexes, file.colorinterp, strict=True))
    alpha = next((index for index, kind in kinds.items() if kind == ColorInterp.alpha), None)
    if not alpha and file.count == 4 and file.dtypes[3] == "uint8":
        some = file.read(
            4, window=((0, min(256, file.height)), (0, file.width)), out_shape=(64, 512)
        )
        middle = file.read(4, window=((file.height // 2, file.height // 2 + 1), (0, file.width)))
        alpha = 4 if np.isin([*some.ravel(), *middle.ravel()], (0, 255)).mean() > 0.99 else None
    bands = [index for index in kinds if index != alpha]
    if len(bands) not in (1, 3) or ColorInterp.palette in file.colorinterp:
        names = ", ".join(file.descriptions[index - 1] or kinds[index].name for index in bands)
        raise BadFileError(
            "unsupported_image", f"its bands are {names}, but the model takes red, green and blue"
        )
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    if {kinds[index] for index in bands} == {*colours}:
        bands.sort(key=lambda index: colours.index(kinds[index]))
    return bands * (3 // len(bands)), alpha


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), rasterio.open(path, driver="GTiff") as file:
            yield file
    except RasterioError as error:
        raise BadFileError(
            "corrupt", f"it is cut short or damaged: {error.__cause__ or error}"
        ) from error
