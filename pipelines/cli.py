"""The `curate` command. Each sub-command calls a function of `pipelines`, and reports."""

import gc
import logging
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import pipelines
from pipelines import defaults, options
from pipelines.console import run_politely, say, track
from pipelines.summaries import describe

if TYPE_CHECKING:
    from pipelines.importing import Imported

WORKSPACE = Path(defaults.WORKSPACE)

app = Typer(
    help="From drone frames labelled in LabelMe to a clean COCO data set and an anomaly detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    # What these libraries say about a damaged file is in our own log, with the file's name.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").disabled = True
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    gc.set_threshold(100_000)  # a season is millions of small records, and none is a cycle
    run_politely(app)


def report(summary: object) -> None:
    say(describe(summary))


def finish(summary: object, next_command: str) -> None:
    report(summary)
    say(f"Next: {next_command}")


def finish_import(imported: "Imported") -> None:
    workspace = imported.workspace
    if workspace.settings.open_labels:
        report(imported)
        say(workspace.label_help())
    else:
        finish(imported, workspace.command("review-outliers" if workspace.coco.images else "label"))


@app.command()
def import_labelme(
    source: options.Source,
    workspace: options.Workspace = WORKSPACE,
    anomaly_labels: options.AnomalyLabels = None,
    unlabelled: options.Unlabelled = None,
    second_view: options.SecondView = None,
    annotators: options.Annotators = None,
    encoding: options.Encoding = None,
    forget_rules: options.ForgetRules = False,
) -> None:
    """Turn LabelMe into COCO, and log every missing pair."""
    imported = pipelines.import_labelme(
        source,
        workspace,
        anomaly_labels=anomaly_labels or [],
        unlabelled=unlabelled,
        second_view=second_view,
        annotators=annotators or [],
        encoding=encoding,
        forget_rules=forget_rules,
        track=track,
    )
    finish_import(imported)


@app.command()
def import_coco(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="COCO JSON files.")],
    workspace: options.Workspace = WORKSPACE,
    images: Annotated[
        Path | None,
        Option(metavar="DIR", help="Folder of the images.", show_default="the first file's"),
    ] = None,
    anomaly_labels: options.AnomalyLabels = None,
    unlabelled: options.Unlabelled = None,
    second_view: options.SecondView = None,
    forget_rules: options.ForgetRules = False,
) -> None:
    """Import data that is already in COCO, with the same audit."""
    imported = pipelines.import_coco(
        files,
        workspace,
        images=images,
        anomaly_labels=anomaly_labels or [],
        unlabelled=unlabelled,
        second_view=second_view,
        forget_rules=forget_rules,
        track=track,
    )
    finish_import(imported)


@app.command()
def extract_frames(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Video files.")],
    every: Annotated[float, Option(metavar="SECONDS", help="Time between frames.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a folder for each video.")] = Path(
        defaults.FRAMES_FOLDER
    ),
    workspace: options.Workspace = WORKSPACE,
) -> None:
    """Take the sharpest frame near each mark of a video."""
    from pipelines.workspace import Workspace

    extracted = pipelines.extract_frames(videos, every, out, track=track)
    finish(extracted, Workspace(workspace).command("label", str(out)))


@app.command()
def label(
    source: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="Folder of frames.", show_default="the workspace's"),
    ] = None,
    workspace: options.Workspace = WORKSPACE,
) -> None:
    """Open LabelMe on the frames that lack a label or a verdict."""
    finish_import(pipelines.label(source, workspace, track=track, report=report))


@app.command()
def review_outliers(
    workspace: options.Workspace = WORKSPACE,
    no_app: Annotated[bool, Option("--no-app", help="Only write outliers.csv.")] = False,
    all_frames: Annotated[bool, Option("--all", help="Show frames without a flag too.")] = False,
    min_side: Annotated[
        int | None,
        Option(
            min=0,
            metavar="PX",
            help="Also flag a shorter side under this. Remembered.",
            show_default="64",
        ),
    ] = None,
    max_aspect: Annotated[
        float | None,
        Option(
            min=0,
            metavar="RATIO",
            help="Also flag a long side over this times the short. Remembered.",
        ),
    ] = None,
    no_suspects: Annotated[
        bool, Option("--no-suspects", help="Skip the cross-check of the labels after a new run.")
    ] = False,
    port: Annotated[
        int | None,
        Option(
            min=1,
            max=65535,
            metavar="N",
            help="The App's port.",
            show_default="5151, or a free one",
        ),
    ] = None,
) -> None:
    """Screen the frames, and review the flagged ones in FiftyOne."""
    screened = pipelines.review_outliers(
        workspace,
        app=not no_app,
        all_frames=all_frames,
        port=port,
        min_side=min_side,
        max_aspect=max_aspect,
        suspects=not no_suspects,
        track=track,
        report=report,
    )
    finish(screened, screened.workspace.split_command())


@app.command()
def build_split(
    workspace: options.Workspace = WORKSPACE,
    group_by: options.GroupBy = "auto",
    test: options.Test = None,
    balance: options.Balance = "over",
    ratio: Annotated[
        float, Option(metavar="R", help="The rarer class over the commoner, after --balance.")
    ] = 1.0,
    augment: options.Augment = "all",
    seed: options.Seed = 0,
    reshuffle: Annotated[
        bool, Option("--reshuffle", help="Let frames leave the part that they had last time.")
    ] = False,
    export: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write the balanced, augmented images, with COCO files."),
    ] = None,
) -> None:
    """Make train, val and test, with no frame's neighbours on another side."""
    split = pipelines.build_split(
        workspace,
        group_by=group_by,
        test=test or [],
        balance=balance,
        ratio=ratio,
        augment=augment,
        seed=seed,
        reshuffle=reshuffle,
        export=export,
        track=track,
    )
    finish(split, split.workspace.command("train"))


@app.command()
def train(
    workspace: options.Workspace = WORKSPACE,
    name: options.Name = None,
    target_sensitivity: options.TargetSensitivity = defaults.TARGET_SENSITIVITY,
    trunk: options.Trunk = defaults.TRUNK,
    scale: options.Scale = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    cache_gb: Annotated[
        float, Option(min=0, metavar="GB", help="Disk for cached tokens.")
    ] = defaults.CACHE_GB,
) -> None:
    """Train the MVVT, choose its threshold, and report on test."""
    trained = pipelines.train(
        workspace,
        name=name,
        target_sensitivity=target_sensitivity,
        trunk=trunk,
        scale=scale,
        steps=steps,
        seed=seed,
        device=device,
        cache_gb=cache_gb,
        track=track,
        report=report,
    )
    finish(trained, trained.workspace.predict_command())


@app.command()
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="Folder tree of images.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets predictions.csv.")],
    workspace: options.Workspace = WORKSPACE,
    run: Annotated[
        str | None,
        Option("--run", metavar="RUN", help="A run's name or folder.", show_default="the newest"),
    ] = None,
    second_view: options.SecondView = None,
    keep_corrupt: Annotated[
        bool, Option("--keep-corrupt", help="Score what can be read of a damaged JPEG.")
    ] = False,
    device: options.Device = "auto",
) -> None:
    """Score new frames."""
    report(
        pipelines.predict(
            folder,
            out,
            workspace,
            run=run,
            second_view=second_view,
            keep_corrupt=keep_corrupt,
            device=device,
            track=track,
        )
    )


@app.command()
def run(
    source: options.Source,
    workspace: options.Workspace = WORKSPACE,
    anomaly_labels: options.AnomalyLabels = None,
    unlabelled: options.Unlabelled = None,
    second_view: options.SecondView = None,
    annotators: options.Annotators = None,
    encoding: options.Encoding = None,
    group_by: options.GroupBy = "auto",
    test: options.Test = None,
    balance: options.Balance = "over",
    augment: options.Augment = "all",
    seed: options.Seed = 0,
    name: options.Name = None,
    target_sensitivity: options.TargetSensitivity = defaults.TARGET_SENSITIVITY,
    trunk: options.Trunk = defaults.TRUNK,
    scale: options.Scale = None,
    steps: options.Steps = None,
    device: options.Device = "auto",
) -> None:
    """Import, screen, split and train in one go."""
    trained = pipelines.run(
        source,
        workspace,
        anomaly_labels=anomaly_labels or [],
        unlabelled=unlabelled,
        second_view=second_view,
        annotators=annotators or [],
        encoding=encoding,
        group_by=group_by,
        test=test or [],
        balance=balance,
        augment=augment,
        seed=seed,
        name=name,
        target_sensitivity=target_sensitivity,
        trunk=trunk,
        scale=scale,
        steps=steps,
        device=device,
        track=track,
        report=report,
    )
    finish(trained, trained.workspace.predict_command())


@app.command()
def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="Gets the generated survey and the results.")
    ] = Path(defaults.DEMO_FOLDER),
    workspace: Annotated[
        Path | None,
        Option(
            "--workspace",
            "-w",
            metavar="DIR",
            help="The workspace folder.",
            show_default="inside --out",
        ),
    ] = None,
    trunk: options.Trunk = defaults.TRUNK,
    steps: options.Steps = None,
) -> None:
    """Run and predict on a small generated survey."""
    shown = pipelines.demo(out, workspace, trunk=trunk, steps=steps, track=track, report=report)
    finish(shown, shown.trained.workspace.command("review-outliers"))


@app.command()
def status(workspace: options.Workspace = WORKSPACE) -> None:
    """Show what the workspace holds, and what comes next."""
    now = pipelines.status(workspace)
    finish(now, now.next_command)
