"""What held-out frames decide: the weight of the two views, the threshold and the outlines' cut."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special

from cropscout.curation.common.groups import members_by
from cropscout.model.classifier import FrameClassifier
from cropscout.model.detector import Detector, resized, smoothed
from cropscout.model.metrics import auroc
from cropscout.model.pixel_metrics import (
    BINS,
    average_precision,
    cut_for_area,
    histogram_of,
)
from cropscout.model.threshold import logits_of
from cropscout.pipelines.dataset.examples import Example
from cropscout.pipelines.reports.scored import ScoredExample

WEIGHTS = np.linspace(0, 1, 11)
UNEVEN_COST = 0.02  # of average precision must be gained, to rely on one view alone
CLASSIFIER_COST = 0.5  # of the errors must be saved, to rely on a classifier alone
MOST_CELLS = 100_000  # of a frame are enough to weigh the views
MIN_CUT, MAX_CUT = 0.02, 0.98
PRIOR_FRAMES = 20  # with anomalies, before they count as much as the defaults do

Logits = Sequence[NDArray[np.floating]]


def choose_pixel_weight(
    detector: Detector, held: Sequence[Example], view_logits: Callable[[Example], Logits]
) -> float:
    """The weight under which the anomalous pixels rank highest."""
    if not detector.pixel_view:
        return 0.0
    if isinstance(detector.pixel_view, FrameClassifier):
        return _classifier_weight(held, list(map(view_logits, held)))
    histograms = np.zeros((len(WEIGHTS), 2, BINS))
    for example in (each for each in held if not each.weakly_labelled):
        tokens, pixels = (each[:1].astype(np.float32) for each in view_logits(example))
        size_wh = pixels.shape[2], pixels.shape[1]
        labels = example.to_paint(list(example.anomalies), size_wh).painted(size_wh)
        tokens = resized(torch.from_numpy(tokens), labels.shape).numpy()
        step = math.ceil((labels.size / MOST_CELLS) ** 0.5)
        first, second, labels = (each[::step, ::step] for each in (tokens[0], pixels[0], labels))
        for histogram, weight in zip(histograms, WEIGHTS.tolist(), strict=True):
            histogram += step**2 * histogram_of(first + weight * (second - first), labels)
    gains = np.array([average_precision(each) or 0 for each in histograms])
    best = float(WEIGHTS[(gains - UNEVEN_COST * (2 * WEIGHTS - 1) ** 2).argmax()])
    return round(0.5 + (best - 0.5) * _evidence(held), 2)


def _classifier_weight(held: Sequence[Example], logits: Sequence[Logits]) -> float:
    """The weight under which the anomalous frames rank highest within their own groups.

    A classifier readily learns which flights are weedy, and that is of no use on a new one. The
    tokens always keep some weight, since only they say where to look.
    """
    tokens = np.array([float(smoothed(torch.tensor(each[0][0])).max()) for each in logits])
    frames, weights = np.array([each[1].item() for each in logits]), WEIGHTS[:-1]
    anomalous, errors = np.array([each.anomalous for each in held]), np.full(len(weights), 0.5)
    for own in members_by(each.group for each in held).values():
        pairs = anomalous[own].sum() * (~anomalous[own]).sum()
        for at, weight in enumerate(weights):
            scores = tokens[own] + weight * (frames[own] - tokens[own])
            errors[at] += pairs * (1 - (auroc(anomalous[own], scores) or 0))
    return round(float(weights[(errors * (1 + CLASSIFIER_COST * weights)).argmin()]), 1)


def choose_outline_cut(held: Sequence[ScoredExample], threshold: float) -> float:
    """The cut at which the frames that are called anomalous get the area that all of them have.

    The loss aims at a true area at 0.5, so a few frames move the cut only a little from there.
    """
    counted = [(each.score, each.counts.histogram) for each in held if each.counts]
    area = sum(histogram[1].sum() for _, histogram in counted)
    outlined = [histogram for score, histogram in counted if score >= threshold]
    if not area or not outlined:
        return 0.5
    logit = logits_of(np.clip(cut_for_area(np.sum(outlined, axis=0), area), MIN_CUT, MAX_CUT))
    return round(float(special.expit(logit * _evidence([each.example for each in held]))), 4)


def _evidence(held: Sequence[Example]) -> float:
    """From 0 to 1. The shapes of one frame share its light and soil, so they count as one."""
    frames = sum(bool(each.anomalies) for each in held)
    return frames / (frames + PRIOR_FRAMES)
