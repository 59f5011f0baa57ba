"""The process that shows predictions in the FiftyOne App, until its standard input closes."""

import sys
import tempfile
from pathlib import Path

from cropscout.curation.app.database import private_fiftyone
from cropscout.pipelines.app_process import parent_has_gone, showing
from cropscout.pipelines.console import run_without_traceback
from cropscout.pipelines.prediction.out_folder import OutFolder
from cropscout.pipelines.prediction.sources import open_source
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace


def serve(port: int, source: Path, out: OutFolder, run: str, *, rescale: bool) -> None:
    stop = parent_has_gone()
    settings = find_run(Workspace(run), run).settings
    views = open_source(source.resolve(), None, settings, rescale=rescale).views
    with tempfile.TemporaryDirectory() as scratch, private_fiftyone(Path(scratch)) as fiftyone:
        from cropscout.pipelines.prediction.app_dataset import build_dataset

        with showing(fiftyone, build_dataset(views, out, Path(scratch)), port):
            stop.wait()


if __name__ == "__main__":
    run_without_traceback(
        lambda: serve(
            int(sys.argv[1]),
            Path(sys.argv[2]),
            OutFolder(Path(sys.argv[3])),
            sys.argv[4],
            rescale=sys.argv[5] == "True",
        )
    )
