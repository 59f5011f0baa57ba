"""The commands that go from files to a split."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import pipelines
from pipelines import defaults
from pipelines.commands import options
from pipelines.commands.options import WORKSPACE
from pipelines.console import say, track
from pipelines.summaries import finish, report

if TYPE_CHECKING:
    from pipelines.importing import Imported

app = Typer()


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
            show_default="no limit",
        ),
    ] = None,
    no_suspects: Annotated[
        bool, Option("--no-suspects", help="Skip the cross-check of the labels after a new run.")
    ] = False,
    port: options.Port = None,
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
    ratio: options.Ratio = 1.0,
    augment: options.Augment = "all",
    seed: options.Seed = 0,
    reshuffle: Annotated[
        bool, Option("--reshuffle", help="Let frames leave the part that they had last time.")
    ] = False,
    export: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Also write the balanced, augmented images, with COCO files.",
            show_default="no export",
        ),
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
