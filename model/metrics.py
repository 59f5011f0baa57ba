"""The paper's metrics (Eq. 15 to 19), AUROC, their curves, and their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    """The chance that an anomalous frame outscores a normal one; a tie counts a half."""
    truth, values = np.asarray(anomalous, dtype=bool), np.asarray(scores)
    normal, positive = np.sort(values[~truth]), values[truth]
    twice_beaten = normal.searchsorted(positive, "left") + normal.searchsorted(positive, "right")
    return _ratio(float(twice_beaten.sum()) / 2, len(normal) * len(positive))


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
    for own, (normal, positive) in zip(
        draws @ outcomes, (draws @ counts.astype(float)).reshape(-1, 2, _BINS), strict=True
    ):
        beaten = positive @ (normal.cumsum() - normal / 2)
        found.append(_metrics(own, _ratio(beaten, normal.sum() * positive.sum())))
    bounds = {}
    for name in FIGURES:
        if values := [value for each in found if (value := getattr(each, name)) is not None]:
            low, high = np.percentile(values, [2.5, 97.5]).tolist()
            bounds[name] = low, high
    return bounds


def curves(anomalous: NDArray[np.bool_], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows of false-alarm rate, sensitivity and precision, as the threshold falls."""
    bins = _binned(scores)
    false, true = (
        np.bincount(bins[anomalous == side], minlength=_BINS)[::-1].cumsum() for side in (0, 1)
    )
    false, true = false[false + true > 0], true[false + true > 0]
    return np.stack([false / max(1, false[-1]), true / max(1, true[-1]), true / (false + true)])


def _binned(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Millions of regions are counted by rank, in a few hundred steps."""
    return np.quantile(scores, np.linspace(0, 1, _BINS + 1)[1:-1]).searchsorted(scores)


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
