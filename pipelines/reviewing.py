"""`curate review-outliers`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from curation.audit import read_log
from curation.duplicates import duplicate_sets
from curation.errors import InUseError
from curation.files import digest, sole_use
from curation.flags import Flag, is_open, label_flags, write_flags
from curation.measures import measure_frames
from curation.memo import Memo
from curation.parallel import Track, untracked
from curation.screening import duplicate_flags, quality_flags, size_flags
from curation.suspects import read_opinions, suspect_flags
from pipelines import defaults
from pipelines.app import run_app
from pipelines.runs import list_runs
from pipelines.workspace import StrPath, Workspace


@dataclass(frozen=True)
class Screened:
    """`open_flags` are those that nobody has decided on. `duplicates` are sets of file names."""

    workspace: Workspace
    frames: int
    flags: list[Flag]
    open_flags: list[Flag]
    duplicates: list[list[str]]
    unmatched: list[str]
    signatures: dict[str, bytes]


def review_outliers(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    app: bool = True,
    all_frames: bool = False,
    port: int | None = None,
    min_side: int | None = None,
    max_aspect: float | None = None,
    suspects: bool = True,
    track: Track = untracked,
    report: Callable[[object], None] = lambda summary: None,
) -> Screened:
    """Screen the frames, and show the flagged ones in the FiftyOne App until Ctrl-C.

    The two limits are remembered; 0 lifts one. After a new run, the labels are cross-checked
    unless `suspects` is off. `report` is given the screening's summary before the App opens.
    """
    opened = Workspace(workspace)
    limits = {"min_side": min_side, "max_aspect": max_aspect}
    if given := {name: value or None for name, value in limits.items() if value is not None}:
        opened.require_classes()
        with opened.writing():
            opened.save_settings(replace(Workspace(workspace).settings, **given))
    screened = screen(opened, track)
    # The paper's preset has no trunk for the judges to stand on.
    newest = [run for run in list_runs(opened) if suspects and run.settings.scale][-1:]
    if newest and newest[0].settings.created != read_opinions(opened.cache_folder).run:
        from pipelines.cross_check import cross_check  # loads torch

        # During a training, whose run will be the one to check with, people can still review.
        with suppress(InUseError), sole_use(opened.cache_folder):
            cross_check(opened, newest[0], screened, track, report)
        screened = screen(opened, untracked)
    if not app or not (screened.flags or all_frames):
        return screened
    report(screened)
    run_app("review_app", port, str(opened.folder), "all" if all_frames else "flagged")
    return screen(Workspace(workspace), untracked)


def screen(workspace: Workspace, track: Track) -> Screened:
    """Write outliers.csv, with like flags together."""
    workspace.require_classes()
    frames, decisions, settings = workspace.coco.images, workspace.decisions(), workspace.settings
    measures = measure_frames(frames, workspace.views(), workspace.cache_folder, track)
    by_name = {frame.file_name: frame for frame in frames}
    signatures = {name: each.signature for name, each in measures.items()}
    duplicates = _duplicates(workspace, signatures)
    flags = [
        *quality_flags(frames, measures),
        *size_flags(frames, settings.min_side, settings.max_aspect),
        *label_flags(frames, decisions),
        *suspect_flags(frames, read_opinions(workspace.cache_folder), decisions),
        *duplicate_flags([[by_name[name] for name in names] for names in duplicates], decisions),
    ]
    write_flags(workspace.outliers_file, flags)
    waiting = [flag for flag in flags if is_open(flag, decisions[flag.file_name])]
    known = [*by_name, *(entry.path for entry in read_log(workspace.log_file))]
    return Screened(
        workspace, len(frames), flags, waiting, duplicates, decisions.unmatched(known), signatures
    )


def _duplicates(workspace: Workspace, signatures: dict[str, bytes]) -> list[list[str]]:
    memo = Memo(workspace.cache_folder / "duplicates.json")
    found = memo.get(digest(signatures), list[list[str]], partial(duplicate_sets, signatures))
    memo.save()
    return found
