"""The paper's metrics (Eq. 15 to 19), AUROC, their curves, and their intervals."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score, roc_curve

FIGURES = ("sensitivity", "specificity", "accuracy", "precision", "f1", "auroc")
RESAMPLES, _BINS = 1000, 500


@dataclass(frozen=True)
class Confusion:
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int


@dataclass(frozen=True)
class Metrics:
    """A figure that the frames cannot give, such as specificity with no normal frame, is None."""

    sensitivity: float | None
    specificity: float | None
    accuracy: float | None
    precision: float | None
    f1: float | None
    auroc: float | None
    confusion_matrix: Confusion


class Curves(NamedTuple):
    """Points as the threshold falls: false-alarm rate and sensitivity; recall and precision."""

    roc: NDArray[np.float64]
    precision_recall: NDArray[np.float64]


def measure(anomalous: ArrayLike, scores: ArrayLike, threshold: ArrayLike) -> Metrics:
    """A frame is called anomalous when its score is at or above the threshold, or its own."""
    return _metrics(_outcomes(anomalous, scores, threshold), auroc(anomalous, scores))


def _outcomes(anomalous: ArrayLike, scores: ArrayLike, threshold: ArrayLike) -> NDArray[np.intp]:
    called = np.asarray(scores) >= np.asarray(threshold)
    return np.bincount(2 * np.asarray(anomalous, dtype=np.int8) + called, minlength=4)


def _metrics(outcomes: NDArray[np.intp], area: float | None) -> Metrics:
    tn, fp, fn, tp = outcomes.tolist()
    return Metrics(
        sensitivity=_ratio(tp, tp + fn),  # Eq. 15
        specificity=_ratio(tn, tn + fp),  # Eq. 16
        accuracy=_ratio(tp + tn, tp + fn + tn + fp),  # Eq. 17
        precision=_ratio(tp, tp + fp),  # Eq. 19
        f1=_ratio(2 * tp, 2 * tp + fp + fn),  # Eq. 18
        auroc=area,
        confusion_matrix=Confusion(tp, fn, fp, tn),
    )


def auroc(anomalous: ArrayLike, scores: ArrayLike) -> float | None:
    truth = np.asarray(anomalous, dtype=bool)
    return float(roc_auc_score(truth, scores)) if truth.any() and not truth.all() else None


def intervals(
    anomalous: NDArray[np.bool_],
    scores: NDArray[np.float64],
    thresholds: NDArray[np.float64],
    blocks: Sequence[NDArray[np.intp]],
) -> dict[str, tuple[float, float]]:
    """95% intervals of the figures, from resampling whole blocks of indices.

    Resampling finds no doubt in four out of four, so none is narrower than its counts allow.
    """
    if len(blocks) < 2:
        return {}
    bins = _binned(scores) + _BINS * anomalous
    outcomes = np.array([_outcomes(anomalous[own], scores[own], thresholds[own]) for own in blocks])
    counts = np.array([np.bincount(bins[own], minlength=2 * _BINS) for own in blocks])
    found = [
        _metrics(own, _binned_auroc(binned.reshape(2, _BINS)))
        for own, binned in zip(resampled(outcomes), resampled(counts.astype(float)), strict=True)
    ]
    bounds = {}
    for name, (low, high) in _score_intervals(measure(anomalous, scores, thresholds)).items():
        middle = middle_95([getattr(each, name) for each in found]) or (low, high)
        bounds[name] = min(low, middle[0]), max(high, middle[1])
    return bounds


def resampled(blocks: NDArray[Any]) -> NDArray[Any]:
    """The sums of (block, ...) counts, for each of many draws of as many blocks."""
    evenly = np.full(len(blocks), 1 / len(blocks))
    draws = np.random.default_rng(0).multinomial(len(blocks), evenly, RESAMPLES)
    return np.tensordot(draws, blocks, 1)


def middle_95(values: Sequence[float | None]) -> tuple[float, float] | None:
    if not (known := [each for each in values if each is not None]):
        return None
    low, high = np.percentile(known, [2.5, 97.5]).tolist()
    return low, high


def _score_intervals(metrics: Metrics) -> dict[str, tuple[float, float]]:
    """Wilson's interval for each share, and Newcombe's like of it for AUROC."""
    tp, fn, fp, tn = astuple(metrics.confusion_matrix)
    trials = (tp + fn, tn + fp, tp + fn + fp + tn, tp + fp, tp + fn + fp)
    true = np.linspace(0, 1, 2001)
    spread = true * (1 - true)
    variances = [spread / max(count, 1) for count in trials]
    pairs = ((tp + fn + fp + tn) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    variances.append(spread * (1 + pairs) / max(1, (tp + fn) * (tn + fp)))
    bounds = {}
    for name, variance in zip(FIGURES, variances, strict=True):
        if (seen := getattr(metrics, name)) is not None:
            likely = np.append(true[(true - seen) ** 2 <= 1.96**2 * variance], seen)
            bounds[name] = float(likely.min()), float(likely.max())
    return bounds


def curves(anomalous: NDArray[np.bool_], scores: NDArray[np.float64]) -> Curves:
    ranks = _binned(scores)
    false_alarms, sensitivity, _ = roc_curve(anomalous, ranks)
    precision, recall, _ = precision_recall_curve(anomalous, ranks)
    return Curves(np.c_[false_alarms, sensitivity], np.c_[recall, precision][-2::-1])


def _binned_auroc(counts: NDArray[np.float64]) -> float | None:
    """`counts` is (class, bin). A thousand calls of `roc_auc_score` would take seconds."""
    if not counts.any(axis=1).all():
        return None
    above = np.pad(counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
    return float(auc(*above / above[:, -1:]))


def _binned(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Millions of tokens are counted by rank, in a few hundred steps."""
    return np.quantile(scores, np.linspace(0, 1, _BINS + 1)[1:-1]).searchsorted(scores)


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
