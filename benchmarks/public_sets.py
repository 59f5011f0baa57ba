"""Makes the folders of the data cards from the authors' downloads.

python benchmarks/public_sets.py soy-weeds downloads/soy-segmentation-ds datasets
"""

import argparse
import csv
import re
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from cropscout.curation.common.files import write_json

SOY_VIDEOS = ("GX010110", "GX010170", "GX010189", "GX010220", "GX010226", "GX010238")
SOY_LABELS, SOY_SIDE = ("caruru_weed", "grassy_weed", "soy_plant"), 640
PLOTS = {"plot-a": range(1, 41), "plot-b": range(181, 221), "plot-c": range(241, 281)}
SENECA_REDUCTION = 5


def save_pair(image, to, shapes):
    """`shapes` are a label, a type and points each."""
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(image, to)
    with Image.open(image) as opened:
        size = {"imageHeight": opened.height, "imageWidth": opened.width}
    shapes = [
        {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}}
        for label, kind, points in shapes
    ]
    content = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": to.name}
    write_json(to.with_suffix(".json"), content | {"imageData": None} | size, indent=False)


def soy_weeds(download, out):
    """Each line of a YOLO file is a class and a polygon, in shares of the side."""
    for image in (download / "dataset/images").glob("*.jpg"):
        video, number = re.match(r"(.+)_frame(\d+)_", image.name).groups()
        if video.endswith(SOY_VIDEOS):
            text = (download / f"dataset/labels/{image.stem}.txt").read_text("ascii")
            shapes = []
            for label, *shares in filter(None, map(str.split, text.splitlines())):
                points = np.array(shares, float).reshape(-1, 2) * SOY_SIDE
                shapes.append((SOY_LABELS[int(label)], "polygon", points.round(1).tolist()))
            save_pair(image, out / video / f"frame_{int(number):05}.jpg", shapes)


def potato_weeds(download, out):
    for path in (download / "dataset/annotation_json_raw").glob("*/tile_*"):
        if path.suffix in (".jpg", ".json"):
            shutil.copyfile(path, out / path.name)


def potato_stress(download, out):
    boxes = defaultdict(list)
    with next(download.rglob("Train_Labels_CSV.csv")).open(encoding="utf-8", newline="") as file:
        for name, *corners, label in list(csv.reader(file))[1:]:
            points = np.array(corners, int).reshape(2, 2).tolist()
            label = "stressed" if label == "st" else label  # a slip in the authors' table
            boxes[Path(name).name].append((label, "rectangle", points))
    images = next(download.rglob("Train_Images"))
    for plot, numbers in PLOTS.items():
        for name in (f"Image_{number:03}.jpg" for number in numbers):
            save_pair(images / name, out / "rgb" / plot / name, boxes[name])


def seneca_flight(download, out):
    for path in download.rglob("IMG_*.[jJ][pP][gG]"):
        with Image.open(path) as image:
            kept = {name: image.info[name] for name in ("exif", "xmp")}
            image.reduce(SENECA_REDUCTION).save(out / f"{path.stem}.jpg", quality=90, **kept)


def main():
    makers = (soy_weeds, potato_weeds, potato_stress, seneca_flight)
    by_name = {make.__name__.replace("_", "-"): make for make in makers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=by_name)
    parser.add_argument("download", type=Path)
    parser.add_argument("datasets", type=Path)
    options = parser.parse_args()
    (out := options.datasets / options.name).mkdir(parents=True, exist_ok=True)
    by_name[options.name](options.download, out)
    if not (count := len(list(out.rglob("*.jpg")))):
        parser.error(f"{options.download} holds no image of {options.name}")
    print(f"{out}: {count} images")


if __name__ == "__main__":
    main()
