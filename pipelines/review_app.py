"""The process that runs the FiftyOne App and its database, until its standard input closes."""

import os
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import TYPE_CHECKING

from curation.database import LOOPBACK, private_fiftyone
from curation.errors import UserError
from curation.flags import by_frame, read_flags
from curation.previews import make_previews
from pipelines.console import run_politely, say, track
from pipelines.workspace import Workspace

if TYPE_CHECKING:
    from curation.review import TagSync

SYNC_SECONDS = 0.5


def serve(workspace: Workspace, port: int, all_frames: bool) -> None:
    stop = threading.Event()

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    threading.Thread(target=wait_for_parent, daemon=True).start()
    flags = by_frame(read_flags(workspace.outliers_file))
    coco = workspace.coco if all_frames else workspace.coco.subset(flags)
    cache, media = workspace.cache_folder.resolve(), {}
    previews = make_previews(coco.images, workspace.views(), cache / "previews")
    for frame, paths in track(previews, "Making thumbnails", len(coco.images)):
        media[frame.id] = paths
        if stop.is_set():
            return

    with private_fiftyone(cache / "fiftyone") as fiftyone:
        from curation.review import TagSync, build_dataset

        dataset = build_dataset(coco, flags, media)
        sync = TagSync(dataset, workspace.decisions_file)
        sync.step()
        session = fiftyone.launch_app(dataset, address=LOOPBACK, port=port, remote=True)
        try:
            _invite(port)
            problem = ""
            while not stop.wait(SYNC_SECONDS):
                problem = _save_tags(sync, problem)
            if _save_tags(sync, problem):  # the database is about to go, and the tags with it
                spare = workspace.folder / f"decisions-unsaved-{os.getpid()}.csv"
                TagSync(dataset, spare).step()
                raise UserError(f"The App's tags are in {spare}; copy its rows over.")
        finally:
            session.close()


def _save_tags(sync: "TagSync", known_problem: str) -> str:
    """Return what stands in the way, if anything: a spreadsheet may hold or break the file."""
    try:
        saved = sync.step()
    except (UserError, OSError) as error:
        if str(error) != known_problem:
            _tell(f"Tags will be saved once this is put right: {error}")
        return str(error)
    for row in saved:
        _tell(f"Saved {row.file_name}: " + (f"{row.decision} {row.label}".strip() or "undone"))
    return ""


def _tell(text: str) -> None:
    with suppress(OSError):  # a terminal that has closed must not stop the saving
        say(text)


def _invite(port: int) -> None:
    url = f"http://{LOOPBACK}:{port}"
    say(
        f"The App is at {url}\n"
        f"From another machine: ssh -N -L {port}:{LOOPBACK}:{port} USER@THIS-MACHINE\n"
        "Select frames, press the tag icon, and add keep or drop; normal or anomalous sets the\n"
        'class. Tick "sample tags" to see them. Each is saved to decisions.csv. Ctrl-C stops.'
    )
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        webbrowser.open(url)


if __name__ == "__main__":
    run_politely(lambda: serve(Workspace(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "all"))
