"""How well outlines fit the shapes that were drawn, from counts that add up over frames."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cropscout.model.targets import IGNORED, LabelMap, is_anomalous
from cropscout.model.threshold import logits_of

BINS, REACH = 400, 10.0  # of logits, from -REACH to REACH

Counts = NDArray[np.float64]


class PixelCounts(NamedTuple):
    """In a frame's own pixels. Row and column 0 of `confusion` are normal ground."""

    histogram: Counts  # (normal or anomalous, bin of the logit)
    confusion: Counts  # (drawn class, outlined class)


@dataclass(frozen=True)
class OutlineMetrics:
    """`area_ratio` is the outlined area over the drawn one."""

    iou: float | None
    precision: float | None
    recall: float | None
    area_ratio: float | None


def histogram_of(logits: NDArray[np.floating], labels: LabelMap) -> Counts:
    scored = labels != IGNORED
    bins = ((logits[scored] + REACH) * (BINS / 2 / REACH)).clip(0, BINS - 1).astype(np.intp)
    counts = np.bincount(bins + BINS * is_anomalous(labels[scored]), minlength=2 * BINS)
    return counts.reshape(2, BINS).astype(float)


def counts_of(
    cells: NDArray[np.float32], outlined: LabelMap, labels: LabelMap, classes: int, area: float
) -> PixelCounts:
    """The three maps have one size, and cover a frame of `area` pixels."""
    scored = labels != IGNORED
    pairs = labels[scored].astype(np.intp) * (classes + 1) + outlined[scored]
    confusion = np.bincount(pairs, minlength=(classes + 1) ** 2).reshape(classes + 1, -1)
    each = area / labels.size
    return PixelCounts(
        histogram_of(logits_of(cells), labels) * each, confusion.astype(float) * each
    )


def total(counts: Iterable[PixelCounts]) -> PixelCounts:
    return PixelCounts(*(np.sum(part, axis=0) for part in zip(*counts, strict=True)))


def outline_metrics(confusion: Counts, of: int | None = None) -> OutlineMetrics:
    """Of one class's number, or of all anomalies as one."""
    own = slice(1, None) if of is None else slice(of, of + 1)
    both, drawn, outlined = (
        float(each.sum()) for each in (confusion[own, own], confusion[own], confusion[:, own])
    )
    return OutlineMetrics(
        *(
            part / whole if whole else None
            for part, whole in (
                (both, drawn + outlined - both),
                (both, outlined),
                (both, drawn),
                (outlined, drawn),
            )
        )
    )


def right_class(confusion: Counts) -> float | None:
    """Of each class's pixels that were found, the share that got their class; the mean of these."""
    found = confusion[1:, 1:].sum(axis=1)
    right = confusion.diagonal()[1:][found > 0] / found[found > 0]
    return float(right.mean()) if len(right) else None


def average_precision(histogram: Counts) -> float | None:
    false, true = histogram[:, ::-1].cumsum(axis=1)
    precision = true / np.maximum(true + false, 1e-9)
    return float(histogram[1, ::-1] @ precision / true[-1]) if true[-1] else None


def best_iou(histogram: Counts) -> float | None:
    """At the cut that suits these very frames best, which no user could have chosen."""
    false, true = histogram[:, ::-1].cumsum(axis=1)
    return float((true / (true[-1] + false)).max()) if true[-1] else None


def cut_for_area(histogram: Counts, area: float) -> float:
    """The probability above which these pixels have this area."""
    above = np.r_[0, histogram.sum(axis=0)[::-1].cumsum()]
    return float(special.expit(np.interp(area, above, np.linspace(REACH, -REACH, BINS + 1))))
