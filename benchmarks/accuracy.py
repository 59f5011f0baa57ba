"""The default model beside the fair peer, on each flight or field left out in turn.

    python benchmarks/accuracy.py datasets /tmp/accuracy [SET...] [--folds N...] [--seeds N...]

Each result is kept in the second folder, and the table pools all that are there. The peer gets the
same labels and scale, and the time that `train` took with an empty cache.
"""

import argparse
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import roc_curve

import cropscout
from cropscout.curation.common.parallel import untracked
from cropscout.model import pixel_metrics
from cropscout.model.metrics import measure
from cropscout.model.targets import IGNORED, Shapes, is_anomalous
from cropscout.model.threshold import logits_of
from cropscout.pipelines.dataset.examples import labels_of
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.store.runs import find_run

# A set of one flight has no folders to leave out, so each of its folds is another cut by area.
SETS = {
    "soy-weeds": "*weed*",
    "beet-weeds": "weed",
    "hogweed-flight": "hogweed",
    "potato-weeds": "weed",
    "potato-stress/rgb": "stressed",
}
CUTS = 3
PAPERS_SENSITIVITY = 0.928


def splits_of(folder):
    names = sorted(path.name for path in folder.iterdir() if path.is_dir())
    by_folder = [{"test": [name], "group_by": "folder"} for name in names]
    return by_folder or [{"seed": seed} for seed in range(CUTS)]


def measured(dataset, detect):
    """`detect` gives a frame's logits, outlined label map, score and verdict, at its full size."""
    classes, rows, counts = labels_of(dataset.examples), [], []
    for example in dataset.among(dataset.parts == "test"):
        size = example.frame.size_wh
        logits, outlined, *verdict = detect(dataset.views.first(example.frame, size), classes)
        truth, heat = example.to_paint(classes, size).painted(size), special.expit(logits)
        counts.append(pixel_metrics.counts_of(heat, outlined, truth, len(classes), truth.size))
        rows.append([example.anomalous, *verdict])
    return {"frames": np.array(rows, float), **pixel_metrics.total(counts)._asdict()}


def ours(dataset, run):
    detector = cropscout.load(run)

    def detect(pixels, classes):
        found = detector(pixels)
        rings = [np.reshape(each.outline, (-1, 2)) for each in found.regions]
        shapes = Shapes(rings, [classes.index(each.label) + 1 for each in found.regions])
        logits = logits_of(sum(found.probabilities.values()))
        return logits, shapes.painted(pixels.shape[1::-1]), found.score, found.anomalous

    return measured(dataset, detect)


def peer(dataset, scale, seconds, seed):
    from peers.segmenter import Segmenter

    def sized(size):
        return tuple(round(side * scale) for side in size)

    test = dataset.parts == "test"
    whole = np.isin(dataset.parts, ("train", "val")) | dataset.grouped.apart_from(test, ~test)
    hidden, frames = dataset.grouped.shared_ground(test, ~whole & ~test), []
    for index in [*np.flatnonzero(whole), *hidden]:
        example, size = dataset.examples[index], sized(dataset.examples[index].frame.size_wh)
        labels = example.to_paint(list(example.anomalies), size, hidden.get(index, [])).painted(
            size
        )
        mask = np.where(labels == IGNORED, IGNORED, is_anomalous(labels)).astype(np.uint8)
        frames.append((dataset.views.first(example.frame, size), mask))
    segmenter = Segmenter(seed)
    steps = segmenter.fit(frames, seconds)

    def detect(pixels, classes):
        size = pixels.shape[1::-1]
        small = cv2.resize(pixels, sized(size), interpolation=cv2.INTER_AREA)
        logits, score = segmenter.predict(small)
        logits = cv2.resize(logits, size)
        return logits, (logits > 0).astype(np.uint8), special.expit(score), score > 0

    return measured(dataset, detect) | {"steps": steps}


def run_fold(folder, label, split, seed, kept, models):
    workspace = kept / "workspace"
    cropscout.import_labelme(folder, workspace, anomaly_labels=[label])
    opened = cropscout.build_split(workspace, **split).workspace
    dataset = open_split(opened, untracked)
    if "cropscout" in models and not (kept / "cropscout.npz").exists():
        shutil.rmtree(opened.tokens_folder, ignore_errors=True)
        start = time.time()
        run = cropscout.train(workspace, seed=seed).folder
        np.savez(kept / "cropscout.npz", seconds=time.time() - start, **ours(dataset, run))
        shutil.rmtree(opened.tokens_folder)
    if "peer" in models and not (kept / "peer.npz").exists():
        seconds = float(np.load(kept / "cropscout.npz")["seconds"])
        scale = find_run(opened, None).settings.scale
        np.savez(kept / "peer.npz", seconds=seconds, **peer(dataset, scale, seconds, seed))


def pooled(results):
    histogram, confusion = (
        sum(each[key] for each in results) for key in ("histogram", "confusion")
    )
    truth, scores, verdicts = np.vstack([each["frames"] for each in results]).T
    outlines, by_frame = pixel_metrics.outline_metrics(confusion), measure(truth, verdicts, 0.5)
    row = {
        "folds": len(results),
        "seconds": np.mean([each["seconds"] for each in results]),
        "IoU": outlines.iou,
        "best IoU": pixel_metrics.best_iou(histogram),
        "AP": pixel_metrics.average_precision(histogram),
        "area": outlines.area_ratio,
    }
    if len(confusion) > 2:
        row["right class"] = pixel_metrics.right_class(confusion)
    if 0.1 < truth.mean() < 0.9:
        false_alarms, found, _ = roc_curve(truth, scores)
        row["AUROC"] = measure(truth, scores, 0.5).auroc
        row["sensitivity"], row["specificity"] = by_frame.sensitivity, by_frame.specificity
        row["at 0.928"] = 1 - false_alarms[found.searchsorted(PAPERS_SENSITIVITY)]
    return row


def table(kept):
    rows = [
        {"set": seed.parent.name, "model": model, "seeds": 1, **pooled(results)}
        for seed in sorted(kept.glob("*/seed-*"))
        for model in ("cropscout", "peer")
        if (results := [np.load(path) for path in seed.glob(f"*/{model}.npz")])
    ]
    groups = pd.DataFrame(rows).groupby(["set", "model"])
    return groups.mean().assign(seeds=groups.size()).round(3).to_string(na_rep="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("kept", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--folds", type=int, nargs="*")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1])
    parser.add_argument("--models", nargs="*", default=["cropscout", "peer"])
    options = parser.parse_args()
    for seed in options.seeds:
        for name in options.sets:
            for fold, split in enumerate(splits_of(options.data / name)):
                if options.folds is None or fold in options.folds:
                    kept = options.kept / name.partition("/")[0] / f"seed-{seed}/fold-{fold}"
                    run_fold(options.data / name, SETS[name], split, seed, kept, options.models)
    print(table(options.kept))


if __name__ == "__main__":
    main()
