"""North-up grids on the ground, and GeoTIFFs that are written and read a tile at a time."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from PIL import Image
from rasterio.enums import Resampling
from rasterio.windows import Window, from_bounds

TILE, BLOCK = 1024, 512


class Grid(NamedTuple):
    """`cell` is a side, in the metres of that EPSG code."""

    epsg: int
    left: float
    top: float
    cell: float
    columns: int
    rows: int

    @classmethod
    def over(cls, ground: Any, epsg: int, cell: float) -> "Grid":
        """Cells lie on multiples of their side, so that they stay put as a flight grows."""
        cell = float(f"{cell:.2g}")
        left, bottom, right, top = (math.floor(each / cell) for each in ground.bounds)
        return cls(epsg, left * cell, (top + 1) * cell, cell, right - left + 1, top - bottom + 1)

    @property
    def transform(self) -> Any:
        return rasterio.Affine(self.cell, 0, self.left, 0, -self.cell, self.top)

    def in_cells(self, geometry: Any) -> Any:
        origin, cell = (self.left, self.top), (self.cell, -self.cell)
        return shapely.transform(geometry, lambda points: (points - origin) / cell)

    def in_metres(self, geometry: Any) -> Any:
        origin, cell = (self.left, self.top), (self.cell, -self.cell)
        return shapely.transform(geometry, lambda points: points * cell + origin)

    def tiles(self, shapes: Any) -> list[Any]:
        """The windows that the bounds of these shapes reach, row by row."""
        reached = (
            (shapely.bounds(self.in_cells(shapes[~shapely.is_empty(shapes)])) // TILE)
            .astype(int)
            .tolist()
        )
        corners = {
            (row * TILE, column * TILE)
            for left, top, right, bottom in reached
            for row in range(top, bottom + 1)
            for column in range(left, right + 1)
        }
        return [
            Window(left, top, min(TILE, self.columns - left), min(TILE, self.rows - top))
            for top, left in sorted(corners)
            if 0 <= top < self.rows and 0 <= left < self.columns
        ]


@contextmanager
def writing(path: Path, grid: Grid, bands: Sequence[str], **profile: Any) -> Iterator[Any]:
    """Tiles that are never written take no room."""
    shape = {"width": grid.columns, "height": grid.rows, "count": len(bands)}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "sparse_ok": True}
    place = {"crs": f"EPSG:{grid.epsg}", "transform": grid.transform}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_CACHEMAX=256 * 2**20),
        rasterio.open(
            path, "w", "GTiff", bigtiff="if_safer", **shape, **layout, **place, **profile
        ) as file,
    ):
        file.descriptions = bands
        yield file


def as_webp(path: Path, bounds: Sequence[float], pixels: float) -> bytes:
    """This part of a picture, with at most so many pixels, and clear where it has none."""
    with rasterio.open(path) as file:
        window = from_bounds(*bounds, file.transform)
        zoom = min(
            1,
            (pixels / window.width / window.height) ** 0.5,
            8000 / max(window.width, window.height),
        )
        shape = max(1, round(window.height * zoom)), max(1, round(window.width * zoom))
        colours = file.read(window=window, out_shape=shape, resampling=Resampling.average)
        alpha = file.read_masks(1, window=window, out_shape=shape)
    Image.fromarray(np.dstack([*colours, alpha])).save(
        webp := io.BytesIO(), "WEBP", quality=70, method=1
    )
    return webp.getvalue()
