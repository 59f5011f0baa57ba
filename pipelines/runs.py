"""Run folders. One holds all that predicting needs, so it can be copied alone."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from curation.errors import UserError
from pipelines.workspace import SplitSettings, StrPath, Workspace, read_versioned

RUN_FORMAT = 3
UNFINISHED = ".unfinished-"
WEIGHTS, SETTINGS, METRICS = "model.safetensors", "settings.json", "metrics.json"
FRAMES, SIGNATURES, REPORT = "frames.csv", "signatures.json", "report.html"


class RunSettings(Struct, kw_only=True):
    """`scale` is null where a whole frame is one tile. `label` names the anomaly in drafts."""

    format_version: int = RUN_FORMAT
    created: str
    versions: dict[str, str]
    device: str
    preset: str
    trunk: str
    taps: tuple[float, ...]
    architecture: dict[str, Any]
    scale: float | None
    resolutions: tuple[float, float, float] | None
    threshold: float
    second_view: bool
    value_ranges: dict[str, tuple[float, float]]
    second_value_ranges: dict[str, tuple[float, float]]
    anomaly_labels: list[str]
    label: str
    frame_size: tuple[int, int] | None
    choices: dict[str, Any]  # the options that were given, for evaluate --folds
    target_sensitivity: float
    members: int
    steps: int
    seed: int
    cache_gb: float
    split: SplitSettings
    # These differ only in runs of older formats.
    stepped_tiles: bool = False
    pooling: Literal["smoothed", "top"] = "smoothed"
    registers_views: bool = True
    rounding: Literal["evened", "7-bit", "none"] = "evened"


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
        return next_folder(workspace.runs_folder, "run")
    if not re.fullmatch(r"\w[\w .+=-]{0,99}", name):
        raise UserError(f'--name "{name}" cannot name a folder. Use letters, digits, - and _.')
    if (folder := workspace.runs_folder / name).exists():
        raise UserError(f"{folder} exists. Choose another --name, or delete that run first.")
    return folder


def next_folder(parent: Path, stem: str) -> Path:
    taken = (re.fullmatch(rf"{re.escape(stem)}-([0-9]+)", path.name) for path in parent.glob("*"))
    return parent / f"{stem}-{max((int(match[1]) for match in taken if match), default=0) + 1}"


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Give a hidden folder, which takes this name only if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        draft.rename(folder)


def _read(folder: Path) -> Run:
    stored = read_versioned(folder / SETTINGS, dict[str, Any], RUN_FORMAT)
    try:
        migrate = {1: _from_format_1, 2: _from_format_2}.get(stored["format_version"])
        return Run(folder, msgspec.convert(migrate(stored) if migrate else stored, RunSettings))
    except (msgspec.ValidationError, KeyError, TypeError) as error:
        raise UserError(f"{folder / SETTINGS} is damaged: {error}.") from error


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Spell out what that format took for granted, so that its scores stay as they were."""
    return stored | {
        "preset": "default",
        "taps": [1.0],
        "architecture": stored["architecture"] | {"gelu_head": False},
        "resolutions": None,
        "anomaly_labels": [],
        "label": "anomaly",
        "members": 1,
        "frame_size": None,
        "choices": {name: stored[name] for name in ("trunk", "target_sensitivity")},
        "stepped_tiles": True,
        "pooling": "top",
        "registers_views": False,
        "rounding": "none",
    }


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """A run that was trained in int8 keeps the rounding that its threshold was chosen with."""
    return stored | {"rounding": "7-bit" if stored["device"] == "cpu int8" else "evened"}
