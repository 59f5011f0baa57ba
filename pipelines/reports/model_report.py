"""The page that shows how well a model did on labelled frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.parallel import attempt_each
from cropscout.curation.images.load import fit_within
from cropscout.curation.images.overlays import as_jpeg, as_uri, heat_picture
from cropscout.curation.images.views import Views
from cropscout.model.metrics import FIGURES, Metrics, curves
from cropscout.model.training.trainer import Step
from cropscout.pipelines.reports.assessment import Assessment, ScoredExample, Units, units_of
from cropscout.pipelines.reports.html import write_page

WORST, PICTURE_SIDE, LOSS_POINTS, MOST_LINES = 8, 560, 40, 5
Point = tuple[float, float]


class Chart(NamedTuple):
    caption: str
    x_name: str
    y_name: str
    lines: Sequence[Sequence[Point]]
    dot: Point | None = None
    most_x: float = 1
    y: Point = (0, 1)


class Card(NamedTuple):
    picture: str
    name: str
    detail: str


def write_report(
    path: Path,
    title: str,
    facts: Sequence[str],
    assessment: Assessment,
    outcomes: Sequence[ScoredExample],
    views: Views,
    learning: Sequence[Sequence[Step]],
) -> None:
    units = units_of(outcomes, by_token=assessment.by_token)
    write_page(
        path,
        "model.html",
        title=title,
        facts=facts,
        figures=FIGURES,
        frames=len(outcomes),
        assessment=assessment,
        charts=[*_ranking(units, assessment.metrics), *_learning(learning[:MOST_LINES])],
        worst={
            heading: _cards(outcomes, units, views, anomalous, assessment.by_token)
            for heading, anomalous in (("Worst misses", True), ("Worst false alarms", False))
        },
    )


def _ranking(units: Units, metrics: Metrics) -> Iterator[Chart]:
    if metrics.sensitivity is None or metrics.specificity is None:
        return
    roc, precision_recall = curves(units.anomalous, units.scores)
    yield Chart(
        "ROC. The dot is the threshold.",
        "False-alarm rate",
        "Sensitivity",
        [roc.tolist()],
        (1 - metrics.specificity, metrics.sensitivity),
    )
    yield Chart(
        "Precision and recall.",
        "Sensitivity",
        "Precision",
        [precision_recall.tolist()],
        None if metrics.precision is None else (metrics.sensitivity, metrics.precision),
    )


def _learning(members: Sequence[Sequence[Step]]) -> Iterator[Chart]:
    if not members:
        return
    losses, steps = [], max(map(len, members))
    for member in members:
        values = np.array([(number, step.loss) for number, step in enumerate(member, 1)])
        parts = np.array_split(values, min(LOSS_POINTS, len(values)))
        losses.append([part.mean(axis=0).tolist() for part in parts])
    highest = float(np.ceil(max(loss for line in losses for _, loss in line) + 1e-9))
    yield Chart("Training loss of each member.", "Step", "Loss", losses, None, steps, (0, highest))
    checks = [
        [
            (at, step.held_out_auroc)
            for at, step in enumerate(member, 1)
            if step.held_out_auroc is not None
        ]
        for member in members
    ]
    if values_seen := [value for line in checks for _, value in line]:
        lowest = min(0.9, float(np.floor(10 * min(values_seen)) / 10))
        caption = "Each member on crops of the frames that it held out."
        yield Chart(caption, "Step", "AUROC", checks, None, steps, (lowest, 1))


def _cards(
    outcomes: Sequence[ScoredExample], units: Units, views: Views, anomalous: bool, by_token: bool
) -> list[Card]:
    """The frames that are wrong by the widest margin, or in the most tokens."""
    wrong = (units.anomalous == anomalous) & ((units.scores >= units.thresholds) != anomalous)
    weights = None if by_token else np.abs(units.scores - units.thresholds)[wrong] + 1e-9
    wrongness = np.bincount(units.owners[wrong], weights, len(outcomes))
    worst = [at for at in np.argsort(-wrongness, kind="stable")[:WORST].tolist() if wrongness[at]]

    def card(at: int) -> Card:
        example, heat, threshold = outcomes[at]
        frame = example.frame
        pixels = views.first(frame, fit_within(frame.size_wh, PICTURE_SIDE), strict=False)
        picture = heat_picture(
            pixels, heat, threshold, frame.size_wh, PICTURE_SIDE, example.polygons()
        )
        detail = f"{wrongness[at]:,.0f} tokens" if by_token else f"score {outcomes[at].score:.3f}"
        return Card(as_uri(as_jpeg(picture)), frame.file_name, detail)

    return [each for _, each in attempt_each(card, worst) if not isinstance(each, BadFileError)]
