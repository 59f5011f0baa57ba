"""`curate review-outliers`."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from curation.database import find_mongod, free_port
from curation.errors import UserError
from curation.files import natural_order
from curation.flags import Flag, is_open, label_flags, write_flags
from curation.memo import Memo
from curation.parallel import Track, untracked
from curation.screening import corrupt_flags, size_flags
from pipelines import defaults
from pipelines.workspace import StrPath, Workspace

USUAL_PORT = 5151


@dataclass(frozen=True)
class Screened:
    """`open_flags` are those that nobody has decided on."""

    workspace: Workspace
    frames: int
    flags: list[Flag]
    open_flags: list[Flag]


def review_outliers(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    app: bool = True,
    all_frames: bool = False,
    port: int | None = None,
    track: Track = untracked,
    report: Callable[[object], None] = lambda summary: None,
) -> Screened:
    """Screen the frames, and show the flagged ones in the FiftyOne App until Ctrl-C.

    `report` is given the screening's summary before the App opens.
    """
    opened = Workspace(workspace)
    screened = screen(opened, track)
    if not app or not (screened.flags or all_frames):
        return screened
    report(screened)
    _run_app(opened, port, all_frames)
    return screen(Workspace(workspace), untracked)


def screen(workspace: Workspace, track: Track) -> Screened:
    workspace.require_classes()
    frames, decisions = workspace.coco.images, workspace.decisions()
    memo = Memo(workspace.cache_folder / "screening.json")
    flags = [
        *corrupt_flags(frames, workspace.views(), memo, track),
        *size_flags(frames),
        *label_flags(frames, decisions),
    ]
    flags.sort(key=lambda flag: natural_order(flag.file_name))
    write_flags(workspace.outliers_file, flags)
    memo.save()
    waiting = [flag for flag in flags if is_open(flag, decisions[flag.file_name])]
    return Screened(workspace, len(frames), flags, waiting)


def _run_app(workspace: Workspace, port: int | None, all_frames: bool) -> None:
    """FiftyOne binds to one database on import, so the App gets a process of its own.

    That process stops when its input closes, which also happens if this one is killed.
    """
    find_mongod()
    if port and not free_port(port):
        raise UserError(f"Port {port} is in use. Choose another with --port, or leave it out.")
    port = port or free_port(USUAL_PORT) or free_port()
    command = [sys.executable, "-P", "-m", "pipelines.review_app", str(workspace.folder), str(port)]
    # Ctrl-C must not reach the database before the last tags have been saved.
    apart = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    with (
        subprocess.Popen(
            [*command, "all" if all_frames else "flagged"],
            stdin=subprocess.PIPE,
            start_new_session=os.name != "nt",
            creationflags=apart,
        ) as process,
        suppress(KeyboardInterrupt),
    ):
        process.wait()
    if process.returncode:
        raise UserError(
            "The App stopped for the reason above. decisions.csv can be edited by hand."
        )
