"""The paper's metrics (Eq. 15 to 19), AUROC, and the choice of threshold."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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


def measure(anomalous: ArrayLike, scores: ArrayLike, threshold: float) -> Metrics:
    """A frame is called anomalous when its score is at or above the threshold."""
    outcomes = 2 * np.asarray(anomalous, dtype=int) + (np.asarray(scores) >= threshold)
    tn, fp, fn, tp = np.bincount(outcomes, minlength=4).tolist()
    return Metrics(
        sensitivity=_ratio(tp, tp + fn),  # Eq. 15
        specificity=_ratio(tn, tn + fp),  # Eq. 16
        accuracy=_ratio(tp + tn, tp + fn + tn + fp),  # Eq. 17
        precision=_ratio(tp, tp + fp),  # Eq. 19
        f1=_ratio(2 * tp, 2 * tp + fp + fn),  # Eq. 18
        auroc=auroc(anomalous, scores),
        confusion_matrix=Confusion(tp, fn, fp, tn),
    )


def auroc(anomalous: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that an anomalous frame outscores a normal one; a tie counts a half."""
    truth, values = np.asarray(anomalous, dtype=bool), np.asarray(scores)
    normal, positive = np.sort(values[~truth]), values[truth]
    twice_beaten = normal.searchsorted(positive, "left") + normal.searchsorted(positive, "right")
    return _ratio(float(twice_beaten.sum()) / 2, len(normal) * len(positive))


def choose_threshold(anomalous: ArrayLike, scores: ArrayLike, target_sensitivity: float) -> float:
    """A threshold that new anomalous frames like these pass at the target rate.

    One more such frame falls below the k-th lowest of n with chance k / (n + 1). The threshold
    sits halfway from that score to the next below, which costs nothing on these frames.
    """
    truth, values = np.asarray(anomalous, dtype=bool), np.asarray(scores, dtype=float)
    positive = np.sort(values[truth])
    rank = max(1, math.floor(round((len(positive) + 1) * (1 - target_sensitivity), 9)))
    lowest_caught = positive[min(rank, len(positive)) - 1]
    return float(lowest_caught + values[values < lowest_caught].max(initial=0.0)) / 2


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
