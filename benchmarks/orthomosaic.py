"""A beet field as one GeoTIFF, against the same field as its tiles.

python benchmarks/orthomosaic.py datasets/beet-weeds/field-001 RUN /tmp/orthomosaic
"""

import sys
import time
from pathlib import Path

import numpy as np
import rasterio
import shapely
from field_map import METRES, mosaic_of
from rasterio import features

import cropscout
from cropscout.curation.geo.earth import Plane
from cropscout.curation.geo.vectors import read_shapes
from cropscout.model.targets import Shapes

PLANE, TRANSFORM = Plane(32632), rasterio.Affine(METRES, 0, 420_000, 0, -METRES, 5_200_000)


def describe(name, found, weeds):
    iou, ratio = (found & weeds).sum() / (found | weeds).sum(), found.sum() / weeds.sum()
    print(f"{name}: IoU {iou:.3f}, and {ratio:.2f} of the drawn area")


def main():
    source, run, scratch = map(Path, sys.argv[1:4])
    pixels, weeds, tiles = mosaic_of(source)
    detector = cropscout.load(run)
    rings = [
        np.reshape(region.outline, (-1, 2)) + corner
        for corner, tile in tiles.items()
        for region in detector(tile).regions
    ]
    describe("tiles", Shapes(rings, [1] * len(rings)).painted(weeds.shape[::-1]) > 0, weeds)

    scratch.mkdir(exist_ok=True)
    profile = {"crs": PLANE.epsg, "transform": TRANSFORM, "dtype": "uint8", "tiled": True}
    with rasterio.open(
        scratch / "field.tif", "w", "GTiff", *weeds.shape[::-1], 3, **profile
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
    start = time.time()
    cropscout.predict(scratch / "field.tif", scratch / "out", run=run)
    name = f"one GeoTIFF, in {time.time() - start:.0f} s"
    patches = shapely.transform(
        read_shapes(scratch / "out/patches.geojson")[0], lambda each: PLANE.metres(*each.T)
    )
    describe(name, features.geometry_mask(patches, weeds.shape, TRANSFORM, invert=True), weeds)


if __name__ == "__main__":
    main()
