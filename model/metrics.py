"""The paper's metrics (Eq. 15 to 19), AUROC, their curves, and their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
    """95% intervals of the figures, from resampling whole blocks of indices."""
    if len(blocks) < 2:
        return {}
    bins = _binned(scores) + _BINS * anomalous
    outcomes = np.array([_outcomes(anomalous[own], scores[own], thresholds[own]) for own in blocks])
    counts = np.array([np.bincount(bins[own], minlength=2 * _BINS) for own in blocks])
    draws = np.random.default_rng(0).multinomial(
        len(blocks), np.full(len(blocks), 1 / len(blocks)), RESAMPLES
    )
    found = []
    for own, binned in zip(
        draws @ outcomes, (draws @ counts.astype(float)).reshape(-1, 2, _BINS), strict=True
    ):
        found.append(_metrics(own, _binned_auroc(binned)))
    bounds = {}
    for name in FIGURES:
        if values := [value for each in found if (value := getattr(each, name)) is not None]:
            low, high = np.percentile(values, [2.5, 97.5]).tolist()
            bounds[name] = low, high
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
