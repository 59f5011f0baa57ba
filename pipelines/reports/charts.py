"""The curves of a model's report, and its table of thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cropscout.model.metrics import Metrics, curves, measure
from cropscout.model.training.descent import Step
from cropscout.pipelines.reports.assessment import Units

LOSS_POINTS = 40
SENSITIVITIES = (0.99, 0.95, 0.9, 0.8, 0.6)
USUAL_THRESHOLDS = (0.1, 0.5, 0.9)

Point = tuple[float, float]


class Chart(NamedTuple):
    """`lines` and `dots` are by their names. `chosen` is the dot that stands out."""

    caption: str
    x_name: str
    y_name: str
    lines: Mapping[str, Sequence[Point]]
    dots: Mapping[str, Point] = {}
    chosen: str = ""
    most_x: float = 1
    y: Point = (0, 1)


class ThresholdRow(NamedTuple):
    """`metrics` are for each set of frames."""

    threshold: float
    chosen: bool
    metrics: list[Metrics]

    @property
    def name(self) -> str:
        return f"{self.threshold:.3g}" if self.threshold < 0.99 else f"{self.threshold:g}"


def threshold_rows(sets: Sequence[Units]) -> list[ThresholdRow]:
    """The thresholds are spread by the first set's anomalies. The lowest comes first."""
    anomalies, own = sets[0].scores[sets[0].anomalous], set(sets[0].thresholds.tolist())
    spread = np.quantile(anomalies, 1 - np.array(SENSITIVITIES)) if len(anomalies) else []
    wanted = {
        float(f"{each:.2g}") if each < 0.99 else 0.99 for each in [*spread, *USUAL_THRESHOLDS]
    }
    chosen = own if len(own) == 1 else set()  # each fold has its own
    return [
        ThresholdRow(each, each in chosen, [measure(*units[:2], each) for units in sets])
        for each in sorted((wanted | chosen) - {0})
    ]


def ranking_charts(sets: Mapping[str, Units], rows: Sequence[ThresholdRow]) -> Iterator[Chart]:
    """The dots lie on the last set's curve."""
    drawn = {
        name: curves(units.anomalous, units.scores)
        for name, units in sets.items()
        if units.anomalous.any() and not units.anomalous.all()
    }
    if list(sets)[-1] not in drawn:
        return
    at = {row.name: row.metrics[-1] for row in sorted(rows, key=lambda row: not row.chosen)}
    chosen = next((row.name for row in rows if row.chosen), "")
    yield Chart(
        "ROC, with thresholds.",
        "False-alarm rate",
        "Sensitivity",
        {name: each.roc.tolist() for name, each in drawn.items()},
        _apart({n: (1 - (m.specificity or 0), m.sensitivity or 0) for n, m in at.items()}),
        chosen,
    )
    yield Chart(
        "Precision and recall, with thresholds.",
        "Sensitivity",
        "Precision",
        {name: each.precision_recall.tolist() for name, each in drawn.items()},
        _apart({n: (m.sensitivity or 0, m.precision) for n, m in at.items() if m.precision}),
        chosen,
    )


def _apart(dots: Mapping[str, Point]) -> dict[str, Point]:
    """The first ones whose names do not run into each other."""
    kept: dict[str, Point] = {}
    for name, (x, y) in dots.items():
        if all(abs(x - a) > 0.2 or abs(y - b) > 0.08 for a, b in kept.values()):
            kept[name] = x, y
    return kept


def learning_charts(views: Mapping[str, Sequence[Step]]) -> Iterator[Chart]:
    if not views:
        return
    losses, steps = {}, max(map(len, views.values()))
    for name, curve in views.items():
        values = np.array([(number, step.loss) for number, step in enumerate(curve, 1)])
        parts = np.array_split(values, min(LOSS_POINTS, len(values)))
        losses[name] = [part.mean(axis=0).tolist() for part in parts]
    highest = float(np.ceil(max(loss for line in losses.values() for _, loss in line) + 1e-9))
    yield Chart("Training loss of each view.", "Step", "Loss", losses, most_x=steps, y=(0, highest))
    curve = views["tokens"]
    checks = [(at, own) for at, step in enumerate(curve, 1) if (own := step.held_out_auroc)]
    if checks:
        lowest = min(0.9, float(np.floor(10 * min(value for _, value in checks)) / 10))
        caption = "On crops of the held-out frames."
        yield Chart(caption, "Step", "AUROC", {"tokens": checks}, most_x=len(curve), y=(lowest, 1))
