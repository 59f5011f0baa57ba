"""`curate status`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import read_json
from cropscout.curation.labels.import_log import SKIPPED, read_log
from cropscout.curation.screening.issues import is_open, read_issues
from cropscout.curation.splits.table import read_split_rows
from cropscout.pipelines.options.base import StatusOptions, takes
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.runs import METRICS, list_runs, obsolete_runs
from cropscout.pipelines.store.settings import SplitSettings
from cropscout.pipelines.store.workspace import Workspace


class RunStatus(NamedTuple):
    name: str
    test: dict[str, Any]
    current: bool  # trained on the split as it now is


@dataclass(frozen=True)
class Status:
    """A step that has not run is None. `classes` counts frames after people's decisions."""

    workspace: Workspace
    source_problem: str
    classes: Counter[bool | None]
    skipped_files: int
    issues: int | None
    open_issues: int
    decisions: int
    parts: Counter[str] | None
    split_outdated_by: list[str]
    runs: list[RunStatus]
    obsolete_runs: list[str]
    next_command: str


@takes(StatusOptions)
def status(options: StatusOptions) -> Status:
    """What the workspace holds, what is out of date, and what comes next. Writes nothing."""
    opened = Workspace(options.workspace)
    settings, decisions = opened.settings, opened.decisions()
    try:
        source_problem = "has changed since the import" if opened.source_has_changed() else ""
    except UserError as error:
        source_problem = f"cannot be read: {error}"
    frames = opened.frames.images
    issues = read_issues(opened.outliers_file) if opened.outliers_file.exists() else None
    open_issues = sum(is_open(issue, decisions[issue.file_name]) for issue in issues or [])
    split = opened.split_settings() if opened.split_file.exists() else None
    outdated_by = opened.changed_since(split) if split else []
    runs = _runs(opened, None if outdated_by else split)

    if source_problem or settings.open_labels:
        words = ["--anomaly-label", "LABEL"] if settings.open_labels else []
        next_command = hints.import_command(opened, *words)
    elif not frames:
        next_command = hints.command(opened, "label")
    elif not split and (issues is None or open_issues):
        next_command = hints.command(opened, "review-outliers")
    elif not split or outdated_by:
        next_command = hints.split_command(opened)
    elif not any(run.current for run in runs):
        next_command = hints.command(opened, "train")
    else:
        next_command = hints.predict_command(opened)
    return Status(
        opened,
        source_problem,
        Counter(decisions[frame.file_name].anomalous(frame) for frame in frames),
        sum(entry.action.startswith(SKIPPED) for entry in read_log(opened.log_file)),
        None if issues is None else len(issues),
        open_issues,
        sum(bool(row.decision or row.label) for row in decisions),
        _parts(opened) if split and opened.split_file.name not in outdated_by else None,
        outdated_by,
        runs,
        [folder.name for folder in obsolete_runs(opened)],
        next_command,
    )


def _parts(workspace: Workspace) -> Counter[str]:
    return Counter(row.split for row in read_split_rows(workspace.split_file))


def _runs(workspace: Workspace, split: SplitSettings | None) -> list[RunStatus]:
    return [
        RunStatus(
            run.folder.name,
            read_json(run.folder / METRICS, dict[str, Any])["test"],
            run.settings.split == split,
        )
        for run in list_runs(workspace)
    ]
