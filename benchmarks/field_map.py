"""Areas and the spray map, on a flight that is generated over a labelled beet mosaic.

    python benchmarks/field_map.py datasets/beet-weeds/field-001 RUN /tmp/flight [OVERLAP...]

The run must not have seen that field. The recorded poses are off as a drone's are: by 0.5 m of
GPS for each frame and 1 m for all, 2% of the height, 3 degrees of heading and 1 of tilt.
"""

import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image
from scipy.spatial.transform import Rotation

import cropscout
from cropscout.curation.coco import Capture
from cropscout.curation.geo.spraying import LocalGrid
from cropscout.curation.geo.vectors import read_shapes, write_geojson
from cropscout.curation.images.exif import write_capture

METRES, SIZE, FOCAL = 0.01, (800, 600), 800  # a pixel's side; a frame and its lens, in pixels
GRID = LocalGrid.around(shapely.Point(8, 47))


def mosaic_of(folder):
    """The pixels, the weeds as drawn, and the tiles by their corners."""
    tiles = {path: np.asarray(Image.open(path)) for path in folder.glob("tile_*.jpg")}
    size = np.array(next(iter(tiles.values())).shape[:2])
    corners = {path: np.array(path.stem.split("_")[1:], int) * size for path in tiles}
    pixels = np.zeros((*(np.max(list(corners.values()), axis=0) + size), 3), np.uint8)
    weeds = np.zeros(pixels.shape[:2], np.uint8)
    for path, (top, left) in corners.items():
        pixels[top : top + size[0], left : left + size[1]] = tiles[path]
        for shape in json.loads(path.with_suffix(".json").read_bytes())["shapes"]:
            if shape["label"] == "weed":
                cv2.fillPoly(weeds, [np.add(shape["points"], (left, top)).astype(np.int32)], 1)
    return pixels, weeds > 0, {tuple(corners[path][::-1]): own for path, own in tiles.items()}


def fly(pixels, folder, overlap, random):
    folder.mkdir(parents=True)
    step, bias = np.multiply(SIZE, 1 - overlap), random.normal(0, 0.7, 2)
    for line, x in enumerate(np.arange(0, pixels.shape[1] + step[0], step[0])):
        for y in np.arange(0, pixels.shape[0] + step[1], step[1])[:: (-1) ** line]:
            heading, pitch, roll = random.normal((180 * (1 - line % 2), 0, 0), (4, 1, 1))
            height = FOCAL * random.normal(1, 0.01)
            turn = Rotation.from_euler("ZYX", [heading, pitch, roll], degrees=True).as_matrix()
            to_ray = np.array([[0, -1, SIZE[1] / 2], [1, 0, -SIZE[0] / 2], [0, 0, FOCAL]])
            warp = np.array([[0, height, x], [-height, 0, y], [0, 0, 1]]) @ turn @ to_ray
            frame = cv2.warpPerspective(
                pixels, warp, SIZE, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            )
            if (frame.max(axis=2) > 12).mean() > 0.3:
                place = GRID.degrees(
                    shapely.Point(np.multiply((x, -y), METRES) + random.normal(bias, 0.35))
                )
                capture = Capture(
                    latitude=place.y,
                    longitude=place.x,
                    height_above_ground=METRES * height * random.normal(1, 0.02),
                    heading=random.normal(heading, 3) % 360,
                    pitch=-90,
                    field_of_view=np.degrees(2 * np.arctan(SIZE[0] / 2 / FOCAL)),
                )
                exif, xmp = write_capture(capture, SIZE)
                path = folder / f"{line:03}_{round(y):05}.jpg"
                Image.fromarray(frame).save(path, quality=95, exif=exif, xmp=xmp)


def main():
    source, run, scratch = map(Path, sys.argv[1:4])
    pixels, weeds, tiles = mosaic_of(source)
    detector = cropscout.load(run)
    own = sum(detector(each).cover * each[..., 0].size for each in tiles.values()) * METRES**2
    print(
        f"drawn: {weeds.sum() * METRES**2:.2f} m2; outlined in the mosaic's own tiles: {own:.2f} m2"
    )
    ground = shapely.MultiPoint(
        np.argwhere(pixels[::20, ::20].max(axis=2) > 12)[:, ::-1] * (20, -20)
    )
    boundary = GRID.degrees(shapely.transform(ground.convex_hull, lambda each: each * METRES))
    write_geojson(scratch / "boundary.geojson", [boundary], [{}])
    x, y = (np.argwhere(weeds)[:, ::-1] * (METRES, -METRES)).T
    for overlap in list(map(float, sys.argv[4:])) or [0.3, 0.5, 0.75]:
        if not (flight := scratch / f"flight-{overlap}").exists():
            fly(pixels, flight, overlap, np.random.default_rng(0))
        start, out = time.time(), scratch / f"predictions-{overlap}"
        predicted = cropscout.predict(flight, out, run=run)
        print(
            f"overlap {overlap}: {len(predicted.predictions)} frames, {time.time() - start:.0f} s"
        )
        print(" ", *(f"{each.label} {each.area_m2 / own:.3f} of that" for each in predicted.areas))
        for options in ({}, {"buffer": 0.5, "cell": 0.5}):
            done = cropscout.prescribe(out, 100, boundary=scratch / "boundary.geojson", **options)
            zones, columns = read_shapes(done.folder / "prescription.geojson", ["rate"])
            sprayed = GRID.metres(shapely.union_all(zones[np.array(columns["rate"]) > 0]))
            covered = shapely.contains_xy(sprayed, x, y).mean()
            print(
                f"  {done.buffer} m buffer: covers {covered:.1%} of weeds, saves {done.saved:.1%}"
            )


if __name__ == "__main__":
    main()
