"""Figures from scored frames: of their outlines, and of their verdicts.

Verdicts count by frame, or by token where nearly every frame is anomalous.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.files import natural_order
from cropscout.curation.common.groups import Indices, members_by
from cropscout.model.metrics import Metrics, intervals, measure, middle_95, resampled
from cropscout.model.pixel_metrics import (
    Counts,
    OutlineMetrics,
    average_precision,
    outline_metrics,
    right_class,
    total,
)
from cropscout.model.targets import ANOMALOUS, UNSCORED
from cropscout.model.threshold import choose_threshold
from cropscout.pipelines.reports.scored import ScoredExample

MIN_GROUPS, RUNS = 5, 10  # with fewer groups, about this many runs of neighbours are resampled


class Units(NamedTuple):
    """The frames or tokens that count. `owners` index the outcomes that they came from."""

    anomalous: NDArray[np.bool_]
    scores: NDArray[np.float64]
    thresholds: NDArray[np.float64]
    owners: NDArray[np.intp]

    def measure(self, among: NDArray[np.intp] | slice = slice(None)) -> Metrics:
        return measure(self.anomalous[among], self.scores[among], self.thresholds[among])


@dataclass(frozen=True)
class Outlines:
    """Pixels of the frames that have shapes, or are normal. `intervals` are of `metrics`.

    `confusion` is (drawn, outlined): normal ground first, and then the keys of `by_class`.
    """

    metrics: OutlineMetrics
    intervals: dict[str, tuple[float, float] | None]
    average_precision: float | None
    right_class: float | None
    by_class: dict[str, OutlineMetrics]
    by_group: dict[str, OutlineMetrics]
    confusion: list[list[int]]


@dataclass(frozen=True)
class Assessment:
    """`intervals` come from resampling `blocks`: whole groups, or else runs of neighbours.

    `trivial` is for always giving one answer. `by_label` is the number of each label's frames or
    tokens, and how many were found.
    """

    by_token: bool
    metrics: Metrics
    intervals: dict[str, tuple[float, float]]
    blocks: int
    whole_groups: bool
    trivial: dict[str, Metrics]
    by_group: dict[str, Metrics]
    by_label: dict[str, tuple[int, int]]
    outlines: Outlines | None

    def as_stored(self) -> dict[str, Any]:
        content = asdict(self)
        return {"by_region": content.pop("by_token")} | content


def units_of(
    outcomes: Sequence[ScoredExample], *, by_token: bool, label: str | None = None
) -> Units:
    """A frame without shapes does not say which of its tokens are anomalous, so none counts."""
    anomalous, scores = [np.zeros(0, bool)], [np.zeros(0)]
    for each in outcomes:
        if by_token:
            targets = each.example.targets((len(each.tokens), len(each.tokens[0])), label)
            counted = (targets != UNSCORED) & (not each.example.weakly_labelled)
            anomalous.append(targets[counted] == ANOMALOUS)
            scores.append(each.tokens[counted].astype(float))
        else:
            anomalous.append(np.array([each.example.anomalous]))
            scores.append(np.array([each.score]))
    owners = np.repeat(np.arange(len(outcomes)), list(map(len, scores[1:])))
    thresholds = np.array([each.cuts.threshold for each in outcomes])[owners]
    return Units(np.concatenate(anomalous), np.concatenate(scores), thresholds, owners)


def threshold_for(
    held_out: Sequence[ScoredExample], target: float, *, by_token: bool, known_flights: bool
) -> float:
    units = units_of(held_out, by_token=by_token)
    shapes = sum(len(each.example.shapes()) for each in held_out) if by_token else None
    return choose_threshold(
        units.anomalous, units.scores, target, shapes, known_flights=known_flights
    )


def assess(outcomes: Sequence[ScoredExample], *, by_token: bool) -> Assessment:
    units = units_of(outcomes, by_token=by_token)
    groups = members_by(each.example.group for each in outcomes)
    blocks = list(groups.values())
    if len(groups) < MIN_GROUPS:
        cuts = (
            np.array_split(own, max(1, round(RUNS * len(own) / len(outcomes)))) for own in blocks
        )
        blocks = [run for runs in cuts for run in runs if len(run)]
    starts = units.owners.searchsorted(np.arange(len(outcomes) + 1))

    def units_in(own: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.concatenate([np.arange(starts[at], starts[at + 1]) for at in own])

    return Assessment(
        by_token,
        units.measure(),
        intervals(*units[:3], list(map(units_in, blocks))) if len(units.scores) else {},
        len(blocks),
        len(groups) >= MIN_GROUPS,
        {
            answer: measure(units.anomalous, np.full(len(units.scores), score), 0.5)
            for answer, score in (("anomalous", 1), ("normal", 0))
        },
        {name: units.measure(units_in(groups[name])) for name in sorted(groups, key=natural_order)},
        _by_label(outcomes, by_token),
        _outlines(outcomes, groups, blocks),
    )


def _outlines(
    outcomes: Sequence[ScoredExample], groups: Mapping[str, Indices], blocks: Sequence[Indices]
) -> Outlines | None:
    if not any(each.example.anomalies for each in outcomes):
        return None
    histogram, confusion = total(each.counts for each in outcomes if each.counts)

    def confusion_in(own: Indices) -> Counts:
        parts = (counts.confusion for at in own if (counts := outcomes[at].counts))
        return sum(parts, np.zeros_like(confusion))

    as_one = [
        np.add.reduceat(np.add.reduceat(confusion_in(own), [0, 1]), [0, 1], 1) for own in blocks
    ]
    drawn = list(map(outline_metrics, resampled(np.array(as_one)))) if len(blocks) > 1 else []
    metrics = outline_metrics(confusion)
    return Outlines(
        metrics,
        {name: middle_95([getattr(each, name) for each in drawn]) for name in asdict(metrics)},
        average_precision(histogram),
        right_class(confusion) if len(confusion) > 2 else None,
        {name: outline_metrics(confusion, at) for at, name in enumerate(outcomes[0].classes, 1)},
        {name: outline_metrics(confusion_in(own)) for name, own in groups.items()},
        confusion.round().astype(int).tolist(),
    )


def _by_label(outcomes: Sequence[ScoredExample], by_token: bool) -> dict[str, tuple[int, int]]:
    found = {}
    for label in sorted({label for each in outcomes for label in each.example.anomalies}):
        own = [each for each in outcomes if label in each.example.anomalies]
        units = units_of(own, by_token=by_token, label=label)
        caught = units.anomalous & (units.scores >= units.thresholds)
        found[label] = int(units.anomalous.sum()), int(caught.sum())
    return found
