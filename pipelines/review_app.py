"""The process that runs the FiftyOne App and its database, until its standard input closes."""

import os
import sys
import threading
import webbrowser
from pathlib import Path

from curation.database import LOOPBACK, private_database
from curation.errors import UserError
from curation.flags import by_frame, read_flags
from curation.previews import make_previews
from pipelines.console import run_politely, say, track
from pipelines.workspace import Workspace

SYNC_SECONDS = 0.5


def fiftyone_environment(uri: str, home: Path) -> dict[str, str]:
    """Must be set before FiftyOne is imported."""
    return {
        "FIFTYONE_DATABASE_URI": uri,
        "FIFTYONE_DO_NOT_TRACK": "true",
        "FIFTYONE_DEFAULT_DATASET_DIR": str(home),
        "FIFTYONE_PLUGINS_DIR": str(home / "plugins"),
        "FIFTYONE_LOGGING_LEVEL": "WARNING",
    }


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

    with private_database() as uri:
        os.environ |= fiftyone_environment(uri, cache / "fiftyone")
        import fiftyone

        from curation.review import TagSync, build_dataset

        dataset = build_dataset(coco, flags, media)
        sync = TagSync(dataset, workspace.decisions_file)
        sync.step()
        session = fiftyone.launch_app(dataset, address=LOOPBACK, port=port, remote=True)
        try:
            _invite(port)
            complaint = ""
            while True:
                last = stop.wait(SYNC_SECONDS)
                try:
                    for row in sync.step():
                        words = f"{row.decision} {row.label}".strip()
                        say(f"Saved {row.file_name}: {words or 'undone'}")
                    complaint = ""
                except (UserError, OSError) as error:  # a spreadsheet may hold or have broken it
                    if last:
                        _rescue(workspace, dataset, error)
                    if complaint != (complaint := str(error)):
                        say(f"Tags are not being saved until this is put right: {error}")
                if last:
                    return
        finally:
            session.close()


def _rescue(workspace: Workspace, dataset: object, error: Exception) -> None:
    """The database is about to go, so the tags that could not be saved go to a file beside it."""
    from curation.review import TagSync

    spare = workspace.folder / f"decisions-unsaved-{os.getpid()}.csv"
    TagSync(dataset, spare).step()
    raise UserError(f"{error}\nThe App's tags are in {spare}; copy its rows over.")


def _invite(port: int) -> None:
    url = f"http://{LOOPBACK}:{port}"
    say(
        f"The App is at {url}\n"
        f"From another machine: ssh -N -L {port}:{LOOPBACK}:{port} USER@THIS-MACHINE\n"
        "Select frames, press the tag icon, and add keep or drop; normal or anomalous sets the "
        "class.\nEach tag is saved to decisions.csv at once. Ctrl-C stops."
    )
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        webbrowser.open(url)


if __name__ == "__main__":
    run_politely(lambda: serve(Workspace(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "all"))
