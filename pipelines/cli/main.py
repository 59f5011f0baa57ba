"""The `curate` command. Each sub-command calls one function of `cropscout`, and reports."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

import cropscout
from cropscout.curation.common.parallel import set_up_process
from cropscout.pipelines.cli.signatures import command_for
from cropscout.pipelines.cli.summaries import finish, report
from cropscout.pipelines.console import run_without_traceback, say
from cropscout.pipelines.options.base import StatusOptions
from cropscout.pipelines.options.curation import (
    ExportDatasetOptions,
    ExtractOptions,
    ImportCocoOptions,
    ImportLabelmeOptions,
    ImportMasksOptions,
    ImportYoloOptions,
    LabelOptions,
    ReviewOptions,
    SplitOptions,
)
from cropscout.pipelines.options.model import (
    DemoOptions,
    EvaluateOptions,
    ExportOnnxOptions,
    PredictOptions,
    PretrainOptions,
    RunOptions,
    StudyOptions,
    TrainOptions,
)
from cropscout.pipelines.options.prescription import PrescribeOptions
from cropscout.pipelines.store import hints

if TYPE_CHECKING:
    from cropscout.pipelines.ingest.import_labels import Imported

app = Typer(
    help="From drone frames labelled in LabelMe to a clean COCO data set and an anomaly detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = partial(command_for, app)


def main() -> None:
    set_up_process()
    run_without_traceback(app)


@app.callback(invoke_without_command=True)
def _version(
    version: Annotated[bool, Option("--version", help="Show the version, and exit.")] = False,
) -> None:
    if version:
        say(f"cropscout {cropscout.__version__}")
        raise Exit


@command(ImportLabelmeOptions)
def import_labelme(**given: Any) -> None:
    """Turn LabelMe into COCO, and log every missing pair."""
    _finish_import(cropscout.import_labelme(**given))


@command(ImportCocoOptions)
def import_coco(**given: Any) -> None:
    """Import data that is already in COCO, with the same log."""
    _finish_import(cropscout.import_coco(**given))


@command(ImportYoloOptions)
def import_yolo(**given: Any) -> None:
    """Import YOLO's boxes or polygons, with the same log."""
    _finish_import(cropscout.import_yolo(**given))


@command(ImportMasksOptions)
def import_masks(**given: Any) -> None:
    """Import masks of class numbers or colours, with the same log."""
    _finish_import(cropscout.import_masks(**given))


@command(ExtractOptions)
def extract_frames(**given: Any) -> None:
    """Take the sharpest frame near each mark of a video."""
    extracted = cropscout.extract_frames(**given)
    finish(extracted, hints.command(extracted.workspace, "label", str(extracted.out)))


@command(LabelOptions)
def label(**given: Any) -> None:
    """Open LabelMe on the frames that lack a label or a class."""
    _finish_import(cropscout.label(**given))


@command(ReviewOptions)
def review_outliers(**given: Any) -> None:
    """Screen the frames, and review those with an issue in FiftyOne."""
    screened = cropscout.review_outliers(**given)
    finish(screened, hints.split_command(screened.workspace))


@command(SplitOptions)
def build_split(**given: Any) -> None:
    """Make train, val and test, with no frame's neighbours on another side."""
    split = cropscout.build_split(**given)
    finish(split, hints.command(split.workspace, "train"))


@command(ExportDatasetOptions)
def export_dataset(**given: Any) -> None:
    """Write the current split as COCO or YOLO, for another trainer."""
    report(cropscout.export_dataset(**given))


@command(TrainOptions)
def train(**given: Any) -> None:
    """Train the MVVT, choose its threshold, and report on test."""
    trained = cropscout.train(**given)
    finish(trained, hints.predict_command(trained.workspace))


@command(EvaluateOptions)
def evaluate(**given: Any) -> None:
    """Report on labelled frames that a run never saw, or cross-validate."""
    report(cropscout.evaluate(**given))


@command(PredictOptions)
def predict(**given: Any) -> None:
    """Score new frames, and map what they show."""
    predicted = cropscout.predict(**given)
    if not given.get("app"):  # or it was reported before the App opened
        report(predicted)


@command(PrescribeOptions)
def prescribe(**given: Any) -> None:
    """Turn the patches that were found into a spray map."""
    report(cropscout.prescribe(**given))


@command(ExportOnnxOptions)
def export(**given: Any) -> None:
    """Write a run as one ONNX file, for a machine without torch."""
    report(cropscout.export(**given))


@command(StudyOptions)
def study(**given: Any) -> None:
    """Run one of the paper's experiments, for a table and a plot."""
    report(cropscout.study(**given))


@command(PretrainOptions)
def pretrain(**given: Any) -> None:
    """Pre-train the paper's preset on an ImageNet-style folder."""
    done = cropscout.pretrain(**given)
    options = "--preset", "paper", "--init", str(done.file)
    finish(done, hints.command(done.workspace, "train", *options))


@command(RunOptions)
def run(**given: Any) -> None:
    """Import, screen, split and train in one go."""
    trained = cropscout.run(**given)
    finish(trained, hints.predict_command(trained.workspace))


@command(DemoOptions)
def demo(**given: Any) -> None:
    """Run and predict on a small generated survey."""
    shown = cropscout.demo(**given)
    finish(shown, hints.command(shown.trained.workspace, "review-outliers"))


@command(StatusOptions)
def status(**given: Any) -> None:
    """Show what the workspace holds, and what comes next."""
    now = cropscout.status(**given)
    finish(now, now.next_command)


def _finish_import(imported: "Imported") -> None:
    workspace = imported.workspace
    if workspace.settings.open_labels:
        report(imported)
        say(hints.label_help(workspace))
    else:
        next_step = "review-outliers" if workspace.coco.images else "label"
        finish(imported, hints.command(workspace, next_step))
