"""How many held-out frames share ground with train, once names and metadata say nothing.

    python benchmarks/overlap.py FOLDER TRUTH.json [SEEDS]

The frames are copied into one folder, under random names and without EXIF, and given random
classes. The truth is made once, and takes minutes: every pair in each of the original folders is
matched by a homography, at four times the pixels and with float descriptors.
"""

import hashlib
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import shapely
from generated import label, ring
from PIL import Image

import cropscout

SIDE, MIN_INLIERS = 640, 15


def features(path):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    zoom = SIDE / max(grey.shape)
    grey = cv2.createCLAHE(4).apply(
        cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    )
    points, found = cv2.SIFT.create(1500).detectAndCompute(grey, None)
    found = np.sqrt(found / found.sum(axis=1, keepdims=True)) if points else np.zeros((0, 128))
    return np.array([each.pt for each in points]), found, shapely.box(0, 0, *grey.shape[::-1])


def shared(first, second):
    """The share of the second picture that the first covers."""
    if min(len(first[0]), len(second[0])) < MIN_INLIERS:
        return 0
    alike = first[1] @ second[1].T
    rows, nearest = np.arange(len(alike)), alike.argmax(axis=1)
    best, mutual = alike[rows, nearest], alike.argmax(axis=0)[nearest] == rows
    alike[rows, nearest] = 0
    clear = mutual & (1 - best < 0.64 * (1 - alike.max(axis=1)))
    if clear.sum() < MIN_INLIERS:
        return 0
    warp, fit = cv2.findHomography(first[0][clear], second[0][nearest[clear]], cv2.USAC_FAST, 5)
    if warp is None or fit.sum() < MIN_INLIERS:
        return 0
    outline = shapely.transform(first[2], lambda xy: cv2.perspectiveTransform(xy[None], warp)[0])
    sound = outline.is_valid and 0.25 < outline.area / first[2].area < 4
    return sound and (outline & second[2]).area / second[2].area


def true_pairs(paths):
    found = list(map(features, paths))
    pairs = itertools.combinations(range(len(paths)), 2)
    near = ((a, b) for a, b in pairs if paths[a].parent == paths[b].parent)
    return [(a, b, share) for a, b in near if (share := shared(found[a], found[b]))]


def scramble(paths, folder):
    names = [hashlib.sha256(str(at).encode()).hexdigest()[:8] for at in range(len(paths))]
    for number, (path, name) in enumerate(zip(paths, names, strict=True)):
        image = Image.fromarray(np.asarray(Image.open(path).convert("RGB")))
        image.save(folder / f"{name}.jpg", quality=92)
        shapes = [ring("weed", np.array([40, 40]), 20)] * (number % 3 == 0)
        (folder / f"{name}.json").write_text(label(f"{name}.jpg", image.size, shapes))
    return [f"{name}.jpg" for name in names]


def main(folder, truth, seeds="5"):
    paths = sorted(Path(folder).rglob("*.jpg"))
    if not Path(truth).exists():
        Path(truth).write_text(json.dumps(true_pairs(paths)))
    pairs = json.loads(Path(truth).read_text())
    print(f"{len(paths)} frames, {len(pairs)} pairs that share ground")
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "frames")).mkdir()
        names, workspace = scramble(paths, source), Path(scratch, "workspace")
        cropscout.import_labelme(source, workspace)
        for seed in range(int(seeds)):
            start = time.perf_counter()
            split = cropscout.build_split(workspace, seed=seed, reshuffle=True)
            seconds, parts = time.perf_counter() - start, {r.file_name: r.split for r in split.rows}
            leaks = {
                held
                for *ends, _ in pairs
                for held, other in itertools.permutations(ends)
                if parts[names[held]] in ("val", "test") and parts[names[other]] == "train"
            }
            counts = dict(sorted(Counter(parts.values()).items()))
            print(f"seed {seed}: {len(leaks)} share ground with train; {counts}; {seconds:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
