"""The `curate` command."""

import gc
import logging
import os
import warnings

from typer import Typer

from pipelines.commands import curating, modelling, overall
from pipelines.console import run_politely

app = Typer(
    help="From drone frames labelled in LabelMe to a clean COCO data set and an anomaly detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (curating, modelling, overall):
    app.add_typer(part.app)


def main() -> None:
    # What these libraries say about a damaged file is in our own log, with the file's name.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").disabled = True
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    gc.set_threshold(100_000)  # a season is millions of small records, and none is a cycle
    run_politely(app)
