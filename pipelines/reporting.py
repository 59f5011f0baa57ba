"""`curate status`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from curation.audit import SKIPPED, read_log
from curation.errors import UserError
from curation.files import read_json
from curation.flags import is_open, read_flags
from curation.splits.table import read_places
from pipelines import defaults
from pipelines.runs import METRICS, list_runs
from pipelines.workspace import SplitSettings, StrPath, Workspace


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
    flags: int | None
    open_flags: int
    decisions: int
    parts: Counter[str] | None
    split_outdated_by: list[str]
    runs: list[RunStatus]
    next_command: str


def status(workspace: StrPath = defaults.WORKSPACE) -> Status:
    """What the workspace holds, what is out of date, and what comes next. Writes nothing."""
    opened = Workspace(workspace)
    settings, decisions = opened.settings, opened.decisions()
    try:
        source_problem = "has changed since the import" if opened.source_has_changed() else ""
    except UserError as error:
        source_problem = f"cannot be read: {error}"
    frames = opened.frames.images
    flags = read_flags(opened.outliers_file) if opened.outliers_file.exists() else None
    open_flags = sum(is_open(flag, decisions[flag.file_name]) for flag in flags or [])
    split = opened.split_settings() if opened.split_file.exists() else None
    outdated_by = opened.changed_since(split) if split else []
    runs = _runs(opened, None if outdated_by else split)

    if source_problem or settings.open_labels:
        options = ["--anomaly-label", "LABEL"] if settings.open_labels else []
        next_command = opened.import_command(*options)
    elif not frames:
        next_command = opened.command("label")
    elif not split and (flags is None or open_flags):
        next_command = opened.command("review-outliers")
    elif not split or outdated_by:
        next_command = opened.split_command()
    elif not any(run.current for run in runs):
        next_command = opened.command("train")
    else:
        next_command = opened.predict_command()
    return Status(
        opened,
        source_problem,
        Counter(decisions[frame.file_name].anomalous(frame) for frame in frames),
        sum(entry.action.startswith(SKIPPED) for entry in read_log(opened.log_file)),
        None if flags is None else len(flags),
        open_flags,
        sum(bool(row.decision or row.label) for row in decisions),
        _parts(opened) if split and opened.split_file.name not in outdated_by else None,
        outdated_by,
        runs,
        next_command,
    )


def _parts(workspace: Workspace) -> Counter[str]:
    return Counter(place.split for place in read_places(workspace.split_file))


def _runs(workspace: Workspace, split: SplitSettings | None) -> list[RunStatus]:
    return [
        RunStatus(
            run.folder.name,
            read_json(run.folder / METRICS, dict[str, Any])["test"],
            run.settings.split == split,
        )
        for run in list_runs(workspace)
    ]
