"""A spray map as the files that machines and farm software take. All are in WGS 84."""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from cropscout.curation.common.outputs import Update
from cropscout.curation.geo.earth import WGS84
from cropscout.curation.geo.spraying import LocalGrid, Zones
from cropscout.curation.geo.vectors import (
    SHAPEFILE_PARTS,
    polygons_in,
    write_geojson,
    write_shapefile,
)

NAME = "prescription"


def write_machine_files(
    update: Update,
    grid: LocalGrid,
    field: Any,
    zones: Zones,
    rate: float,
    unit: str,
    notices: Sequence[str],
) -> None:
    """Spared ground has a rate of 0, since a machine has a default rate for where there is none."""
    sprayed, spared = polygons_in(zones.sprayed), polygons_in(zones.spared)
    polygons = grid.degrees(np.concatenate([sprayed, spared]))
    rates = [float(rate)] * len(sprayed) + [0.0] * len(spared)
    properties = ({"rate": each, "unit": unit} for each in rates)
    write_geojson(update.path(f"{NAME}.geojson"), polygons, properties, notices)

    write_shapefile(shapes := update.path(f"Rx/{NAME}.shp"), polygons, {"rate": rates})
    with zipfile.ZipFile(update.path(f"{NAME}.zip"), "w") as archive:
        for part in map(shapes.with_suffix, SHAPEFILE_PARTS):
            archive.writestr(zipfile.ZipInfo(part.name), part.read_bytes(), zipfile.ZIP_DEFLATED)

    values = zones.cells * np.float32(rate)
    _write_raster(
        raster := update.path(f"DJI/Rx/{NAME}.tif"), values, grid.transform(zones.transform)
    )
    shutil.copyfile(raster, update.path(f"{NAME}.tif"))
    parts = grid.degrees(polygons_in(field))
    write_shapefile(
        update.path("DJI/Shapefile/boundary.shp"),
        parts,
        {"id": np.arange(len(parts), dtype=np.int32)},
    )


def _write_raster(path: Path, values: Any, transform: Any) -> None:
    """With its world file."""
    height, width = values.shape
    options = {"crs": f"EPSG:{WGS84}", "transform": transform, "compress": "lzw"}
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="float32", **options) as file:
        file.write(values, 1)
    # GDAL's own has ten decimals, too few for a cell's side in degrees.
    a, b, x, d, e, y = (transform @ rasterio.Affine.translation(0.5, 0.5))[:6]
    path.with_suffix(".tfw").write_text("".join(f"{each:.15f}\n" for each in (a, d, b, e, x, y)))
