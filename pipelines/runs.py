"""Run folders. One holds all that predicting needs, so it can be copied alone."""

import re
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from curation.errors import UserError
from pipelines.workspace import FORMAT_VERSION, SplitSettings, StrPath, Workspace, read_versioned

WEIGHTS, SETTINGS, METRICS, FRAMES = (
    "model.safetensors",
    "settings.json",
    "metrics.json",
    "frames.csv",
)


class RunSettings(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    created: str
    versions: dict[str, str]
    device: str
    trunk: str
    architecture: dict[str, int | float]
    scale: float
    threshold: float
    second_view: bool
    value_ranges: dict[str, tuple[float, float]]
    second_value_ranges: dict[str, tuple[float, float]]
    target_sensitivity: float
    steps: int
    seed: int
    cache_gb: float
    split: SplitSettings


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: RunSettings


def list_runs(workspace: Workspace) -> list[Run]:
    """Oldest first. A run that is still being written has a hidden name."""
    found = [_read(path.parent) for path in workspace.runs_folder.glob(f"[!.]*/{SETTINGS}")]
    return sorted(found, key=lambda run: run.settings.created)


def find_run(workspace: Workspace, name: StrPath | None) -> Run:
    """By its name in the workspace or by its path; the newest if none is given."""
    if name is not None:
        for folder in (workspace.runs_folder / name, Path(name).expanduser()):
            if (folder / SETTINGS).exists():
                return _read(folder)
    runs = list_runs(workspace)
    if name is None and runs:
        return runs[-1]
    if runs:
        names = ", ".join(run.folder.name for run in runs)
        raise UserError(f'There is no run "{name}". {workspace.folder} has: {names}.')
    raise UserError(
        (f"{name} is not a run folder, and " if name else "")
        + f"{workspace.folder} has no run. Name a run's folder with --run, or train one: "
        + workspace.command("train")
    )


def new_run_folder(workspace: Workspace, name: str | None) -> Path:
    """A finished run is never overwritten."""
    if name is None:
        taken = (
            re.fullmatch(r"run-([0-9]+)", path.name) for path in workspace.runs_folder.glob("*")
        )
        name = f"run-{max((int(match[1]) for match in taken if match), default=0) + 1}"
    if not re.fullmatch(r"\w[\w .+=-]{0,99}", name):
        raise UserError(f'--name "{name}" cannot name a folder. Use letters, digits, - and _.')
    if (folder := workspace.runs_folder / name).exists():
        raise UserError(f"{folder} exists. Choose another --name, or delete that run first.")
    return folder


def _read(folder: Path) -> Run:
    return Run(folder, read_versioned(folder / SETTINGS, RunSettings))
