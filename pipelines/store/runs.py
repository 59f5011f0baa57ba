"""Run folders. One holds all that predicting needs, so it can be copied alone."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import unfinished_folder
from cropscout.pipelines.options.base import StrPath
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.settings import SplitSettings, format_of, read_versioned
from cropscout.pipelines.store.workspace import Workspace

RUN_FORMAT, OLDEST_RUN_FORMAT = 4, 3
WEIGHTS, SETTINGS, METRICS = "model.safetensors", "settings.json", "metrics.json"
UNNAMED_CLASS = "anomaly"
FRAMES, REPORT = "frames.csv", "report.html"
SIGNATURES, FEATURES = "signatures.json", "features.npz"  # of the frames that it trained on


class RunSettings(Struct, kw_only=True):
    """`scale` is null where a whole frame is one tile. `cautions` say how far to trust its results.

    Format 3 has one `label` for its `classes`, no pixel view, and outlines at the threshold.
    """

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
    frame_size: tuple[int, int] | None
    choices: dict[str, Any]  # the options that were given, for evaluate --folds
    target_sensitivity: float
    steps: int
    seed: int
    cache_gb: float
    split: SplitSettings
    classes: list[str] = []
    label: str = ""
    outline_cut: float = 0.0
    pixel_view: dict[str, Any] | None = None
    pixel_weight: float = 0.0
    pixel_steps: int = 0
    cautions: list[str] = []
    other_labels: list[str] = []  # of its data set, which marked no anomaly
    training_frames: Raw = Raw(b"null")  # screening's `Reference`, which takes OpenCV to load

    def __post_init__(self) -> None:
        self.classes = self.classes or [self.label or UNNAMED_CLASS]
        self.outline_cut = self.outline_cut or self.threshold


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: RunSettings


def list_runs(workspace: Workspace) -> list[Run]:
    """Oldest first."""
    found = [_read(folder) for folder in _run_folders(workspace) if not _is_obsolete(folder)]
    return sorted(found, key=lambda run: run.settings.created)


def obsolete_runs(workspace: Workspace) -> list[Path]:
    return list(filter(_is_obsolete, _run_folders(workspace)))


def find_run(workspace: Workspace, name: StrPath | None) -> Run:
    """By its name in the workspace or by its path; the newest if none is given."""
    if name is not None:
        for folder in (workspace.runs_folder / name, Path(name).expanduser()):
            if (folder / SETTINGS).exists():
                return _read(folder)
    runs = list_runs(workspace)
    if name is None and runs:
        return runs[-1]
    if name is None and (obsolete := obsolete_runs(workspace)):
        return _read(obsolete[-1])
    if runs:
        names = ", ".join(run.folder.name for run in runs)
        raise UserError(f'There is no run "{name}". {workspace.folder} has: {names}.')
    raise UserError(
        (f"{name} is not a run folder, and " if name else "")
        + f"{workspace.folder} has no run. Name a run's folder with --run, or train one: "
        + hints.command(workspace, "train")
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
    with unfinished_folder(folder.parent) as scratch:
        (draft := scratch / "draft").mkdir()
        yield draft
        draft.rename(folder)


def _read(folder: Path) -> Run:
    if _is_obsolete(folder):
        raise UserError(f"{folder} has a format from before the first release. Train again.")
    return Run(folder, read_versioned(folder / SETTINGS, RunSettings, RUN_FORMAT))


def _is_obsolete(folder: Path) -> bool:
    return format_of(folder / SETTINGS) < OLDEST_RUN_FORMAT


def _run_folders(workspace: Workspace) -> list[Path]:
    """A run that is still being written has a hidden name."""
    return sorted(path.parent for path in workspace.runs_folder.glob(f"[!.]*/{SETTINGS}"))
