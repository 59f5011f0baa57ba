"""The result of `curate evaluate`, and its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cropscout.curation.common.files import write_json
from cropscout.curation.common.tables import write_data_frame
from cropscout.curation.images.views import Views
from cropscout.model.metrics import Metrics
from cropscout.model.training.descent import Step
from cropscout.pipelines.reports.assessment import Assessment
from cropscout.pipelines.reports.cautions import about_figures
from cropscout.pipelines.reports.model_report import write_report
from cropscout.pipelines.reports.scored import ScoredExample
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.workspace import Workspace


@dataclass(frozen=True)
class Evaluated:
    """`scores` are by file name, and so is `left_out`, which gives each frame's reason."""

    workspace: Workspace
    folder: Path
    title: str
    facts: list[str]
    assessment: Assessment
    by_fold: list[Metrics]
    scores: dict[str, float]
    left_out: dict[str, str]

    @property
    def metrics(self) -> Metrics:
        return self.assessment.metrics


def save_evaluation(
    evaluated: Evaluated,
    folds: Sequence[Sequence[ScoredExample]],
    views: Views,
    learning: Mapping[str, Sequence[Step]],
) -> None:
    scored = [
        {
            "file_name": each.example.frame.file_name,
            "anomalous": each.example.anomalous,
            "group": each.example.group,
            "fold": number,
            "score": each.score,
            "threshold": each.cuts.threshold,
            "left_out": "",
        }
        for number, outcomes in enumerate(folds, 1)
        for each in outcomes
    ]
    left_out = [{"file_name": name, "left_out": why} for name, why in evaluated.left_out.items()]
    outcomes = [each for own in folds for each in own]
    with runs.new_folder(evaluated.folder) as draft:
        write_json(
            draft / runs.METRICS, evaluated.assessment.as_stored() | {"by_fold": evaluated.by_fold}
        )
        write_data_frame(draft / runs.FRAMES, pd.DataFrame(scored + left_out, dtype=object))
        write_report(
            draft / runs.REPORT,
            evaluated.title,
            evaluated.facts,
            list(about_figures(evaluated.assessment, "these")),
            evaluated.assessment,
            outcomes,
            views,
            learning,
        )
