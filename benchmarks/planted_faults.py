"""Screening against cleanvision, on faults planted in copies of real frames.

    python benchmarks/planted_faults.py datasets/soy-weeds datasets/potato-weeds --peer PYTHON

PYTHON is an interpreter that has cleanvision.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import cropscout

PER_FAULT = 12  # in each folder
QUALITY = {"corrupt", "low_resolution", "odd_dimensions", "blurry", "dark", "bright"}
PEER = Path(__file__).with_name("peers") / "cleanvision_screen.py"
PEER_NAMES = {
    "light": "bright",
    "odd_size": "low_resolution",
    "odd_aspect_ratio": "odd_dimensions",
    "exact_duplicates": "duplicate",
    "near_duplicates": "duplicate",
}


def streak(picture, random):
    kernel, angle = np.zeros((15, 15), np.float32), random.uniform(0, np.pi)
    reach = np.round(7 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    cv2.line(kernel, (7 - reach).tolist(), (7 + reach).tolist(), 1)
    return cv2.filter2D(picture, -1, kernel / kernel.sum())


def shrink(picture, factor):
    return cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


# Name: the flag that should find it, and what is done to the pixels.
FAULTS = {
    "defocus": ("blurry", lambda p, r: cv2.GaussianBlur(p, (0, 0), r.uniform(2, 6))),
    "motion": ("blurry", streak),
    "dark": ("dark", lambda p, r: cv2.convertScaleAbs(p, alpha=r.uniform(0.1, 0.4))),
    "bright": ("bright", lambda p, r: cv2.convertScaleAbs(p, alpha=r.uniform(2, 3.5))),
    "small": ("low_resolution", lambda p, r: shrink(p, r.uniform(0.15, 0.5))),
    "strip": ("odd_dimensions", lambda p, r: p[: int(len(p) * r.uniform(0.2, 0.45))]),
    "cut-short": ("corrupt", lambda p, r: p),
    "zeroed-hole": ("corrupt", lambda p, r: p),
    "exact-copy": ("duplicate", lambda p, r: p),
    "re-encoded": ("duplicate", lambda p, r: p),
    "resized": ("duplicate", lambda p, r: shrink(p, r.uniform(0.65, 0.9))),
    "mirrored": ("duplicate", lambda p, r: np.flip(p, r.integers(2))),
    "turned": ("duplicate", lambda p, r: np.rot90(p, r.integers(1, 4))),
    "other-class": ("label_conflict", lambda p, r: p),
}


def plant(originals: list[Path], folder: Path, random: np.random.Generator) -> None:
    folder.mkdir()
    for number, path in enumerate(originals):
        shutil.copy(path, folder / f"clean_{number}.jpg")
    for fault, (_, spoil) in FAULTS.items():
        for number in random.choice(len(originals), PER_FAULT, replace=False):
            pixels = np.ascontiguousarray(spoil(cv2.imread(str(originals[number])), random))
            quality = 50 if fault == "re-encoded" else 90
            data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
            at = int(len(data) * random.uniform(0.2, 0.9))
            data = {
                "cut-short": data[:at],
                "zeroed-hole": data[:at] + bytes(2048) + data[at + 2048 :],
                "exact-copy": originals[number].read_bytes(),
            }.get(fault, data)
            (path := folder / f"{fault}_{number}.jpg").write_bytes(data)
            if fault == "other-class":
                label = {"shapes": [], "imagePath": path.name, "flags": {"anomalous": True}}
                path.with_suffix(".json").write_text(json.dumps(label))


def both_tools(folder: Path, peer: str) -> dict[str, dict[str, set[str]]]:
    workspace = folder.with_name("workspace")
    cropscout.import_labelme(folder, workspace, unlabelled="normal")
    ours: dict[str, set[str]] = {}
    for flag in cropscout.review_outliers(workspace, app=False).issues:
        ours.setdefault(flag.file_name, set()).add(flag.kind)
    for path in folder.glob("cut-short_*"):  # one of these makes cleanvision stop with an error
        path.unlink()
    found = folder.with_name("found.json")
    subprocess.run([peer, PEER, folder, found], check=True, capture_output=True)
    theirs = {
        name: {PEER_NAMES.get(kind, kind) for kind in kinds}
        for name, kinds in json.loads(found.read_text()).items()
    }
    return {"cropscout": ours, "cleanvision": theirs}


def faults(sources: list[Path], peer: str, seed: int) -> None:
    random, hits = np.random.default_rng(seed), Counter()
    for source in sources:
        originals = sorted(source.rglob("*.jpg"))
        with tempfile.TemporaryDirectory() as scratch:
            plant(originals, folder := Path(scratch, "frames"), random)
            for tool, found in both_tools(folder, peer).items():
                for name, flags in found.items():
                    if (fault := name.rpartition("_")[0]) in FAULTS:
                        hits[tool, fault] += FAULTS[fault][0] in flags
                alarms = sum(
                    name.startswith("clean") and bool(QUALITY & found[name]) for name in found
                )
                print(f"{source.name}: {tool} flags {alarms} of {len(originals)} clean frames")
    for fault, (flag, _) in FAULTS.items():
        ours, theirs = hits["cropscout", fault], hits["cleanvision", fault]
        print(f"{flag:<16}{fault:<13}of {PER_FAULT * len(sources)}: ours {ours}, peer {theirs}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--peer", required=True)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    faults(options.sources, options.peer, options.seed)
