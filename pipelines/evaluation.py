"""The result of `curate evaluate`, and its folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from curation.files import write_json
from curation.tables import write_table
from curation.views import Views
from model.metrics import Metrics
from model.trainer import Step
from pipelines import runs
from pipelines.assessment import Assessment, Outcome
from pipelines.model_report import write_report
from pipelines.workspace import Workspace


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
    folds: Sequence[Sequence[Outcome]],
    views: Views,
    learning: Sequence[Sequence[Step]],
) -> None:
    rows: list[tuple[object, ...]] = [
        (
            each.example.frame.file_name,
            each.example.anomalous,
            each.example.group,
            number,
            each.score,
            each.threshold,
            "",
        )
        for number, outcomes in enumerate(folds, 1)
        for each in outcomes
    ]
    rows += [(name, *[None] * 5, reason) for name, reason in evaluated.left_out.items()]
    columns = ["file_name", "anomalous", "group", "fold", "score", "threshold", "left_out"]
    outcomes = [each for own in folds for each in own]
    with runs.new_folder(evaluated.folder) as draft:
        write_json(
            draft / runs.METRICS, asdict(evaluated.assessment) | {"by_fold": evaluated.by_fold}
        )
        write_table(draft / runs.FRAMES, columns, rows)
        write_report(
            draft / runs.REPORT,
            evaluated.title,
            evaluated.facts,
            evaluated.assessment,
            outcomes,
            views,
            learning,
        )
