"""Builders for the small files that tests work on."""

import base64
import csv
import io
import itertools
import json
import os
import shutil
import zlib
from contextlib import contextmanager
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from cropscout.curation.coco import Capture, Frame
from cropscout.curation.images.exif import write_capture

SMALL_BACKBONE = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
needs_browser = pytest.mark.skipif(
    not BROWSER and not os.environ.get("CI"), reason="needs Chromium on PATH"
)


def noise(seed, size=(96, 64)):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)


def save_image(path, pixels=None, size=(96, 64), **options):
    """By default a picture of its own for each path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = noise(zlib.crc32(bytes(path)), size) if pixels is None else pixels
    Image.fromarray(pixels).save(path, **options)
    return path


def as_base64(pixels, format="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format)
    return base64.b64encode(buffer.getvalue()).decode()


def shape(label="weed", points=((10, 10), (30, 20)), shape_type="rectangle", **more):
    return {"label": label, "points": points, "shape_type": shape_type, **more}


def save_label(path, shapes=(), size=(96, 64), encoding="utf-8", **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = {"shapes": list(shapes), "imagePath": f"{path.stem}.jpg", "imageData": None}
    if size:
        content |= {"imageWidth": size[0], "imageHeight": size[1]}
    path.write_text(json.dumps(content | fields, ensure_ascii=False), encoding=encoding)
    return path


def save_pair(folder, name, shapes=(), size=(96, 64), **fields):
    save_image(folder / f"{name}.jpg", size=size)
    return save_label(folder / f"{name}.json", shapes, size, **fields)


def save_flights(folder, flights=4, frames=6):
    """Every third frame has a weed."""
    for flight in range(flights):
        for number in range(frames):
            shapes = [shape("crop"), *([shape("weed")] if number % 3 == 0 else [])]
            save_pair(folder, f"flight-{flight}/frame_{number}", shapes)
    return folder


def frame(name="a.jpg", size=(96, 64), anomalous=False, **fields):
    return Frame(name, *size, name, id=1, anomalous=anomalous, **fields)


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def frames_of(imported):
    return {each.file_name: each for each in imported.workspace.coco.images}


def classes_of(imported):
    return {name: each.anomalous for name, each in frames_of(imported).items()}


def problems_of(imported):
    return {(entry.path, entry.problem) for entry in imported.log}


def painted(polygons, size=(96, 64)):
    codes = coco_mask.frPyObjects(polygons, size[1], size[0])
    return coco_mask.decode(coco_mask.merge(codes)).astype(bool)


def shot(east, north, minute=0.0, day=1, camera="one", heading=0.0, height=20.0):
    """A capture this many metres from a corner of a field; its footprint is 30 by 20 m."""
    time = datetime(2026, 6, day, 9) + timedelta(minutes=minute)
    latitude, longitude = 48 + north / 111_200, 11 + east / 74_630
    return Capture(time.isoformat(), camera, latitude, longitude, height, heading, -90, None, 74)


def lawnmower(name, lines=10, steps=16, east=0, start=0, **capture):
    """Frames of one survey flight, 10 m apart in lines 20 m apart; every third is anomalous."""
    places = itertools.product(range(lines), range(steps))
    return [
        frame(
            f"{name}{number:04}.jpg",
            anomalous=number % 3 == 0,
            capture=shot(east + 20 * line, 10 * step, start + number / 20, **capture),
        )
        for number, (line, step) in enumerate(places)
    ]


QUICK = {"trunk": SMALL_BACKBONE, "steps": 2}


def ground(seed, size=(700, 500)):
    return cv2.resize(
        noise(seed, (size[0] // 10, size[1] // 10)), size, interpolation=cv2.INTER_CUBIC
    )


def contents(folder):
    """But for hidden files, the cache and plots."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        name: (folder / name).read_bytes()
        for name in names
        if name.suffix != ".png" and not any(p == "cache" or p[0] == "." for p in name.parts)
    }


def retag(path, comment=b"a new comment"):
    """Change a JPEG's metadata, and none of its image data."""
    data = path.read_bytes()
    path.write_bytes(data[:2] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + data[2:])


def move_pair(folder, old, new, into=None):
    """An image and its label file, by their names without endings."""
    for path in list(folder.glob(f"{old}.*")):
        (target := (into or folder) / f"{new}{path.suffix}").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.rename(target)


def parts_of(split):
    return {row.file_name: row.split for row in split.rows}


def field_picture(seed, size):
    """Soil with detail at several scales, under crop rows whose plants are all the same."""
    random = np.random.default_rng(seed)
    soil = sum(
        cv2.resize(random.normal(0, 14, (size[1] // by, size[0] // by)), size) for by in (3, 6, 14)
    )
    pixels = np.add((125, 98, 72), soil[..., None]).clip(0, 255).astype(np.uint8)
    for centre in itertools.product(range(12, size[0], 24), range(20, size[1], 48)):
        cv2.circle(pixels, centre, 7, (60, 140, 50), -1, cv2.LINE_AA)
    return pixels


def save_shot(path, pixels, capture):
    exif, xmp = write_capture(capture, pixels.shape[1::-1])
    return save_image(path, pixels, exif=exif, xmp=xmp, quality=90)


@contextmanager
def browser_page(**options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER).new_page(**options)
