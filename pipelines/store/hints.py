"""`curate` lines for one workspace, ready to paste, for messages and summaries."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Protocol

from cropscout.pipelines.options.base import WORKSPACE
from cropscout.pipelines.store.settings import SplitSettings, WorkspaceSettings

_LABELS_SHOWN = 30


class _Workspace(Protocol):
    folder: Path

    @property
    def settings(self) -> WorkspaceSettings: ...

    def split_settings(self) -> SplitSettings | None: ...


def command(workspace: _Workspace, *words: str) -> str:
    line = ["curate", *words]
    if workspace.folder != Path(os.environ.get("CURATE_WORKSPACE") or WORKSPACE):
        line += ["-w", str(workspace.folder)]
    return _quoted(line)


def prescribe_command(predictions: Path) -> str:
    return _quoted(["curate", "prescribe", str(predictions), "--rate", "R", "--boundary", "FILE"])


def import_command(workspace: _Workspace, *options: str) -> str:
    settings = workspace.settings
    if settings.coco_files:
        words = ["import-coco", *settings.coco_files, "--images", settings.source]
    elif settings.masks:
        words = ["import-masks", settings.source, "--masks", settings.masks]
    else:
        words = ["import-yolo" if settings.yolo else "import-labelme", settings.source]
    return command(workspace, *words, *options)


def split_command(workspace: _Workspace) -> str:
    """The line that builds the last split again."""
    split = workspace.split_settings()
    return command(workspace, "build-split", *(split.as_typed() if split else []))


def predict_command(workspace: _Workspace) -> str:
    second = ["--second-view", "NEW_SECOND_VIEWS"] if workspace.settings.second_view else []
    return command(workspace, "predict", "NEW_FRAMES", *second, "--out", "predictions")


def label_help(workspace: _Workspace) -> str:
    counts = sorted(workspace.settings.open_labels.items(), key=lambda item: (-item[1], item[0]))
    shown = counts[:_LABELS_SHOWN]
    example = [name for name, _ in counts[1:4] or counts]
    options = [word for name in example for word in ("--anomaly-label", name)]
    return "\n".join(
        [
            "Which labels are anomalies? People draw the crop too, so they are not guessed.",
            "   frames  label",
            *(f"  {frames:>7,}  {name}" for name, frames in shown),
            *([f"  and {len(counts) - len(shown)} more labels"] if counts != shown else []),
            "Give --anomaly-label for each anomaly, or a glob such as '*weed*'.",
            f"For example, if you are looking for {' and '.join(example)}, run:",
            f"  {import_command(workspace, *options)}",
        ]
    )


def _quoted(line: list[str]) -> str:
    return subprocess.list2cmdline(line) if os.name == "nt" else shlex.join(line)
