"""The default model beside the fair peer, on each flight or field left out in turn.

    python benchmarks/accuracy.py datasets /tmp/accuracy [SET...] [--folds N...] [--seeds N...]

Each result is kept in the second folder, and the table pools all that are there. On any device,
both train for the steps that two cores allow in ten minutes.
"""

import argparse
from collections import deque
from dataclasses import replace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from scipy import special
from sklearn.metrics import roc_curve

import cropscout
from cropscout.curation.common.parallel import untracked
from cropscout.curation.splits.spatial_cut import runs
from cropscout.model import pixel_metrics
from cropscout.model.classifier import ClassifierArchitecture, FrameClassifier
from cropscout.model.metrics import measure
from cropscout.model.regions import outlines_of
from cropscout.model.targets import IGNORED, Shapes, is_anomalous
from cropscout.model.training import pixel_trainer
from cropscout.model.training.classifier_trainer import classifier_steps, fit_classifier
from cropscout.pipelines.dataset.examples import labels_of
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.evaluation.cross_validate import fold_trial
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.features.regions import regions_of
from cropscout.pipelines.options.model import FitOptions
from cropscout.pipelines.training.fit import fit_trials
from cropscout.pipelines.training.train_views import shrunk_frames, turns_for

SETS = {  # each one's folder and anomaly label
    "soy": ("soy-weeds", "*weed*"),
    "beet": ("beet-weeds", "weed"),
    "hogweed": ("hogweed-flight", "hogweed"),
    "potato-weeds": ("potato-weeds", "weed"),
    "potato-stress": ("potato-stress/rgb", "stressed"),
    "soy-flags": ("soy-weeds", "*weed*"),
}
AREAS = 4  # of a set that is one flight
PEER_STEPS, PATCH = 1200, 14
CLASSIFIER = ClassifierArchitecture("swin_tiny_patch4_window7_224.ms_in22k_ft_in1k", 224)
PAPERS_SENSITIVITY = 0.928

pixel_trainer.SERVER = pixel_trainer.LAPTOP


def open_set(name, data, workspace):
    """The data set, and the test frames of each fold."""
    folder, label = SETS[name]
    flights = sorted(path.name for path in (data / folder).iterdir() if path.is_dir())
    cropscout.import_labelme(data / folder, workspace, anomaly_labels=[label])
    split = cropscout.build_split(workspace, group_by="folder" if flights else "auto")
    dataset = open_split(split.workspace, untracked)
    if name.endswith("flags"):
        flagged = [replace(each, anomalies={}) for each in dataset.examples]
        dataset = replace(dataset, examples=flagged)
    if flights:
        return dataset, [np.array(dataset.grouped.groups) == each for each in flights]
    every = np.arange(len(dataset.examples))
    areas = runs(dataset.grouped.frame_index.ground_to_cut, every, AREAS)
    return dataset, [np.isin(every, own) for own in areas]


def trial_for(dataset, test, seed):
    training = dataset.grouped.apart_from(test, ~test)
    return fold_trial(dataset, FitOptions(), training, test, seed)


def measured(dataset, detections):
    """Each is an example, its score and verdict, and its heat and outlined label map or None."""
    classes, rows, counts = labels_of(dataset.examples), [], []
    for example, score, verdict, heat, outlined in detections:
        rows.append([example.anomalous, score, verdict])
        if classes:
            size = example.frame.size_wh
            truth = example.to_paint(classes, size).painted(size)
            counts.append(pixel_metrics.counts_of(heat, outlined, truth, len(classes), truth.size))
    pixels = pixel_metrics.total(counts)._asdict() if counts else {}
    return {"frames": np.array(rows, float), **pixels}


def ours(dataset, trial):
    plan, [fitted] = fit_trials(dataset, [trial], FitOptions(), ProcessGroup())
    yield from map(detection_of, fitted.test)
    plan.checkpoints.clear()


def detection_of(scored):
    """With the polygons that `predict` would write."""
    heat, size = scored.heat(), scored.example.frame.size_wh
    verdict = heat.score >= scored.cuts.threshold
    outlines = outlines_of(heat, scored.cuts.outline, size) if verdict else []
    regions = regions_of(outlines, scored.classes)
    rings = [np.reshape(each.outline, (-1, 2)) for each in regions]
    shapes = Shapes(rings, [scored.classes.index(each.label) + 1 for each in regions])
    return scored.example, heat.score, verdict, cv2.resize(heat.cells, size), shapes.painted(size)


def peer(dataset, trial):
    """It learns from the same ground as we do, at the same scale."""
    from peers.segmenter import Segmenter

    scale, device = dataset.sizing(trial.copies > 0, PATCH, None).scale, open_device("auto")

    def pixels_of(example):
        size = tuple(round(side * scale) for side in example.frame.size_wh)
        return dataset.views.first(example.frame, size)

    frames = []
    for index in np.flatnonzero(trial.copies):
        example = dataset.examples[index]
        size = (pixels := pixels_of(example)).shape[1::-1]
        shapes = example.to_paint(list(example.anomalies), size, trial.hidden.get(index, []))
        labels = shapes.painted(size)
        mask = np.where(labels == IGNORED, IGNORED, is_anomalous(labels)).astype(np.uint8)
        frames.append((pixels, mask))
    segmenter = Segmenter(trial.seed, device.kind)
    segmenter.fit(frames, PEER_STEPS, device)
    for example in dataset.among(trial.test):
        logits, score = segmenter.predict(pixels_of(example))
        heat = special.expit(cv2.resize(logits, example.frame.size_wh))
        yield example, special.expit(score), score > 0, heat, (heat > 0.5).astype(np.uint8)


def peer_for_flags(dataset, trial):
    torch.manual_seed(trial.seed)
    network, device = FrameClassifier(CLASSIFIER, True), open_device("auto")
    train, test = dataset.among(trial.copies > 0), dataset.among(trial.test)

    def pictures(examples):
        size = CLASSIFIER.side, CLASSIFIER.side
        return shrunk_frames(network, examples, lambda frame: [dataset.views.first(frame, size)])

    anomalous, turns = dataset.anomalous[trial.copies > 0], turns_for(dataset.split.augment)
    steps = classifier_steps(len(train), device)
    deque(fit_classifier(network, pictures(train), anomalous, turns, steps, trial.seed, device), 0)
    with torch.no_grad():
        scores = network(pictures(test).to(device.place)).double().sigmoid().tolist()
    for example, score in zip(test, scores, strict=True):
        yield example, score, score > 0.5, None, None


def pooled(results):
    truth, scores, verdicts = np.vstack([each["frames"] for each in results]).T
    row, by_frame = {"folds": len(results)}, measure(truth, verdicts, 0.5)
    if "histogram" in results[0]:
        histogram, confusion = (
            sum(each[key] for each in results) for key in ("histogram", "confusion")
        )
        outlines = pixel_metrics.outline_metrics(confusion)
        row["IoU"], row["best IoU"] = outlines.iou, pixel_metrics.best_iou(histogram)
        row["AP"], row["area"] = pixel_metrics.average_precision(histogram), outlines.area_ratio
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
    options = parser.parse_args()
    for name in options.sets:
        dataset, folds = open_set(name, options.data, options.kept / name / "workspace")
        models = {"cropscout": ours, "peer": peer_for_flags if "flags" in name else peer}
        for seed, fold, model in product(options.seeds, options.folds or range(len(folds)), models):
            path = options.kept / name / f"seed-{seed}/fold-{fold}/{model}.npz"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                detections = models[model](dataset, trial_for(dataset, folds[fold], seed))
                np.savez(path, **measured(dataset, detections))
    print(table(options.kept))


if __name__ == "__main__":
    main()
