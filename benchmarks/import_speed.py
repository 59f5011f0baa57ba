"""Times import-labelme against labelme2coco on the same folder, start-up included.

    python benchmarks/import_speed.py /tmp/season --frames 6803 --peer /tmp/peer/bin/labelme2coco

A folder that does not exist is generated: 8192x4096 frames with embedded imageData and five
polygons each, as hard links to 16 distinct pairs. Give the peer an environment of its own, since
it depends on opencv-python.
"""

import argparse
import base64
import io
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from timing import timed

DRONES, SIZE = 16, (8192, 4096)


def generate(folder: Path, frames: int) -> None:
    random = np.random.default_rng(0)
    for drone in range(DRONES):
        texture = random.integers(70, 190, (SIZE[1] // 4, SIZE[0] // 4, 3), dtype=np.uint8)
        Image.fromarray(texture).resize(SIZE).save(jpeg := io.BytesIO(), "JPEG", quality=78)
        angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
        ring = 60 * np.column_stack([np.cos(angles), np.sin(angles)])
        shapes = [
            {"label": label, "shape_type": "polygon", "points": points.tolist()}
            for label in ["crop"] * 4 + ["weed" if drone % 2 else "crop"]
            for points in [ring + random.uniform(100, 4000, 2)]
        ]
        label = {
            "shapes": shapes,
            "imagePath": "DJI_0000.JPG",
            "imageData": base64.b64encode(jpeg.getvalue()).decode(),
            "imageHeight": SIZE[1],
            "imageWidth": SIZE[0],
        }
        first = folder / f"drone-{drone:02}" / "DJI_0000.JPG"
        first.parent.mkdir(parents=True)
        first.write_bytes(jpeg.getvalue())
        first.with_suffix(".json").write_text(json.dumps(label, indent=2))
        for number in range(1, len(range(drone, frames, DRONES))):
            for original in (first, first.with_suffix(".json")):
                original.with_stem(f"DJI_{number:04}").hardlink_to(original)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=6803)
    parser.add_argument("--peer", default="labelme2coco")
    options = parser.parse_args()
    if not options.folder.exists():
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
            pool.submit(generate, options.folder, options.frames).result()

    with tempfile.TemporaryDirectory() as scratch:
        ours = [sys.executable, "-m", "pipelines", "import-labelme", str(options.folder)]
        ours += ["--anomaly-label", "*weed*", "-w", f"{scratch}/workspace"]
        peer = timed("labelme2coco", [options.peer, str(options.folder), f"{scratch}/peer"])
        first, again = timed("import", ours), timed("import again", ours)
    print(f"import is {peer / first:.1f}x the peer; again is {first / again:.1f}x the first")


if __name__ == "__main__":
    main()
