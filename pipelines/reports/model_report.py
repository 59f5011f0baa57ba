"""The page that shows how well a model did on labelled frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.images.load import fit_within
from cropscout.curation.images.overlays import as_jpeg, as_uri, heat_picture
from cropscout.curation.images.views import Views
from cropscout.model.metrics import FIGURES
from cropscout.model.regions import outlines_of
from cropscout.model.training.descent import Step
from cropscout.pipelines.features.regions import by_class, regions_of
from cropscout.pipelines.reports.assessment import Assessment, Units, units_of
from cropscout.pipelines.reports.charts import learning_charts, ranking_charts, threshold_rows
from cropscout.pipelines.reports.html import write_page
from cropscout.pipelines.reports.scored import ScoredExample

CARDS, PICTURE_SIDE = 4, 1000


class Card(NamedTuple):
    picture: str
    name: str
    detail: str


class HeldOut(NamedTuple):
    assessment: Assessment
    outcomes: Sequence[ScoredExample]


def write_report(
    path: Path,
    title: str,
    facts: Sequence[str],
    cautions: Sequence[str],
    assessment: Assessment,
    outcomes: Sequence[ScoredExample],
    views: Views,
    learning: Mapping[str, Sequence[Step]],
    held_out: HeldOut | None = None,
) -> None:
    name = "Test" if held_out else "These frames"
    scored = ({"Held out": held_out.outcomes} if held_out else {}) | {name: outcomes}
    sets = {key: units_of(own, by_token=assessment.by_token) for key, own in scored.items()}
    thresholds = threshold_rows(list(sets.values()))
    shown = {
        "Usual frames": _usual(outcomes),
        "Worst misses": _worst(outcomes, sets[name], assessment.by_token, anomalous=True),
        "Worst false alarms": _worst(outcomes, sets[name], assessment.by_token, anomalous=False),
    }
    write_page(
        path,
        "model.html",
        title=title,
        facts=facts,
        cautions=cautions,
        figures=FIGURES,
        frames=len(outcomes),
        name=name,
        assessment=assessment,
        held_out=held_out and held_out.assessment,
        thresholds=thresholds,
        sets=list(sets),
        charts=[*ranking_charts(sets, thresholds), *learning_charts(learning)],
        cards={
            heading: [card for each in own for card in _card(each, views)]
            for heading, own in shown.items()
        },
    )


def _usual(outcomes: Sequence[ScoredExample]) -> list[ScoredExample]:
    """Anomalous frames, evenly spread, and not chosen for how well they went."""
    anomalous = [each for each in outcomes if each.example.anomalous]
    return anomalous[:: max(1, len(anomalous) // CARDS)][:CARDS]


def _worst(
    outcomes: Sequence[ScoredExample], units: Units, by_token: bool, *, anomalous: bool
) -> list[ScoredExample]:
    """The frames that are wrong by the widest margin, or in the most tokens."""
    wrong = (units.anomalous == anomalous) & ((units.scores >= units.thresholds) != anomalous)
    weights = None if by_token else np.abs(units.scores - units.thresholds)[wrong] + 1e-9
    wrongness = np.bincount(units.owners[wrong], weights, len(outcomes))
    worst = np.argsort(-wrongness, kind="stable")[: 2 * CARDS].tolist()
    return [outcomes[at] for at in worst if wrongness[at]]


def _card(outcome: ScoredExample, views: Views) -> list[Card]:
    """None if the frame has gone meanwhile."""
    frame, cuts = outcome.example.frame, outcome.cuts
    try:
        heat = outcome.heat()
        pixels = views.first(frame, fit_within(frame.size_wh, PICTURE_SIDE), strict=False)
    except BadFileError:
        return []
    outlines = outlines_of(heat, cuts.outline, frame.size_wh) * (heat.score >= cuts.threshold)
    classes = outcome.classes[: len(heat.classes)]
    found = by_class(regions_of(outlines, classes), classes)
    drawn = outcome.example.polygons()
    picture = heat_picture(pixels, heat.cells, found, frame.size_wh, PICTURE_SIDE, drawn)
    detail = f"score {outcome.score:.3f}"
    if labels := ", ".join(outcome.example.anomalies):
        detail += f"; drawn: {labels}"
    return [Card(as_uri(as_jpeg(picture)), frame.file_name, detail)]
