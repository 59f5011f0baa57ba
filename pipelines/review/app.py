"""The process that runs the FiftyOne App and its database, until its standard input closes."""

import os
import sys
from contextlib import suppress
from typing import Any

from cropscout.curation.app.database import private_fiftyone
from cropscout.curation.app.sync import sync, unsaved_tags
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.parallel import untracked
from cropscout.curation.images.thumbnails import make_previews
from cropscout.curation.labels.decisions import editing
from cropscout.pipelines.app_process import parent_has_gone, showing
from cropscout.pipelines.console import run_without_traceback, say, track
from cropscout.pipelines.dataset.screen import screen
from cropscout.pipelines.store.workspace import Workspace

SYNC_SECONDS = 0.5


def serve(workspace: Workspace, port: int, all_frames: bool) -> None:
    stop = parent_has_gone()
    screened, cache = screen(workspace, untracked), workspace.cache_folder.resolve()
    coco = workspace.coco
    if not all_frames:
        coco = coco.subset({issue.file_name for issue in screened.issues})
    media = {}
    previews = make_previews(coco.images, workspace.views(), cache)
    for frame, paths in track(previews, "Preparing pictures", len(coco.images)):
        media[frame.id] = paths
        if stop.is_set():
            return

    with private_fiftyone(cache / "fiftyone") as fiftyone:
        from cropscout.curation.app.review_dataset import TO_DO, build_dataset

        dataset = build_dataset(coco, screened.issues, media, workspace.decisions_file, cache)
        sync(dataset)
        start = (
            dataset.load_saved_view(TO_DO) if screened.open_issues and not all_frames else dataset
        )
        with showing(fiftyone, start, port):
            say(
                "Select frames or open one. The buttons at the top right are keep, drop, N for "
                "normal,\nA for anomalous, and undo. Each click is saved to decisions.csv at once."
            )
            problem = ""
            while not stop.wait(SYNC_SECONDS):
                problem = _sync(dataset, problem)
            if _sync(dataset, problem):
                _rescue(dataset, workspace)


def _sync(dataset: Any, known_problem: str) -> str:
    """Return what stands in the way, if anything: a spreadsheet may hold or break the file."""
    try:
        sync(dataset)
    except (UserError, OSError) as error:
        if str(error) != known_problem:
            with suppress(OSError):  # a terminal that has closed must not stop the saving
                say(f"Nothing can be saved until this is put right: {error}")
        return str(error)
    return ""


def _rescue(dataset: Any, workspace: Workspace) -> None:
    """The database is about to go, and with it the tags that could not be saved."""
    if tags := unsaved_tags(dataset):
        spare = workspace.folder / f"decisions-unsaved-{os.getpid()}.csv"
        with editing(spare, Workspace(workspace.folder).names) as decisions:
            for name, cells in tags.items():
                decisions.decide(name, **cells)
        raise UserError(f"The last tags are in {spare}; copy its rows over.")


if __name__ == "__main__":
    run_without_traceback(
        lambda: serve(Workspace(sys.argv[2]), int(sys.argv[1]), sys.argv[3] == "all")
    )
