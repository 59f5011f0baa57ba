"""The commands that train models and use them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

import pipelines
from pipelines import defaults
from pipelines.commands import options
from pipelines.commands.options import WORKSPACE
from pipelines.console import track
from pipelines.summaries import finish, report

app = Typer()


@app.command()
def train(
    workspace: options.Workspace = WORKSPACE,
    name: options.Name = None,
    preset: options.Preset = "default",
    target_sensitivity: options.TargetSensitivity = defaults.TARGET_SENSITIVITY,
    init: options.Init = None,
    trunk: options.Trunk = defaults.TRUNK,
    trunk_weights: options.TrunkWeights = None,
    scale: options.Scale = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    cache_gb: options.CacheGb = defaults.CACHE_GB,
) -> None:
    """Train the MVVT, choose its threshold, and report on test."""
    trained = pipelines.train(
        workspace,
        name=name,
        preset=preset,
        target_sensitivity=target_sensitivity,
        init=init,
        trunk=trunk,
        trunk_weights=trunk_weights,
        scale=scale,
        steps=steps,
        seed=seed,
        device=device,
        precision=precision,
        cache_gb=cache_gb,
        track=track,
        report=report,
    )
    finish(trained, trained.workspace.predict_command())


@app.command()
def evaluate(
    source: Annotated[
        Path | None,
        Argument(
            metavar="[DIR]", help="Other frames, with LabelMe JSON.", show_default="the workspace's"
        ),
    ] = None,
    workspace: options.Workspace = WORKSPACE,
    run: options.Run = None,
    folds: Annotated[
        int | None,
        Option(
            min=2,
            metavar="K",
            help="Cross-validate the run's settings, or the defaults.",
            show_default="score the run",
        ),
    ] = None,
    anomaly_labels: Annotated[
        list[str] | None,
        Option(
            "--anomaly-label",
            metavar="GLOB",
            help="For DIR. Repeat for more.",
            show_default="the run's",
        ),
    ] = None,
    unlabelled: Annotated[
        Literal["skip", "normal"] | None,
        Option(help="What an image of DIR without a label is.", show_default="skip"),
    ] = None,
    second_view: options.SecondView = None,
    preset: Annotated[Literal["default", "paper"] | None, options.FOR_FOLDS] = None,
    target_sensitivity: Annotated[float | None, options.FOR_FOLDS] = None,
    trunk: Annotated[str | None, options.FOR_FOLDS] = None,
    trunk_weights: options.TrunkWeights = None,
    scale: options.Scale = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    cache_gb: options.CacheGb = defaults.CACHE_GB,
) -> None:
    """Report on labelled frames that a run never saw, or cross-validate."""
    evaluated = pipelines.evaluate(
        workspace,
        source=source,
        run=run,
        folds=folds,
        anomaly_labels=anomaly_labels or [],
        unlabelled=unlabelled,
        second_view=second_view,
        preset=preset,
        target_sensitivity=target_sensitivity,
        trunk=trunk,
        trunk_weights=trunk_weights,
        scale=scale,
        steps=steps,
        seed=seed,
        device=device,
        precision=precision,
        cache_gb=cache_gb,
        track=track,
        report=report,
    )
    report(evaluated)


@app.command()
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="Folder tree of images.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="Gets the table, heat maps, map files and report.")
    ],
    workspace: options.Workspace = WORKSPACE,
    run: options.Run = None,
    second_view: options.SecondView = None,
    watch: Annotated[
        bool, Option("--watch", help="Go on scoring frames as they arrive, until Ctrl-C.")
    ] = False,
    labelme: Annotated[
        bool, Option("--labelme", help="Also write LabelMe drafts, to correct and confirm.")
    ] = False,
    show_app: Annotated[
        bool, Option("--app", help="Then open the predictions in FiftyOne.")
    ] = False,
    port: options.Port = None,
    no_rescale: Annotated[
        bool, Option("--no-rescale", help="Do not match the training frames' ground resolution.")
    ] = False,
    keep_corrupt: Annotated[
        bool, Option("--keep-corrupt", help="Score what can be read of a damaged JPEG.")
    ] = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
) -> None:
    """Score new frames, and map what they show."""
    predicted = pipelines.predict(
        folder,
        out,
        workspace,
        run=run,
        second_view=second_view,
        watch=watch,
        labelme=labelme,
        app=show_app,
        port=port,
        rescale=not no_rescale,
        keep_corrupt=keep_corrupt,
        device=device,
        precision=precision,
        track=track,
        report=report,
    )
    if not show_app:
        report(predicted)


@app.command()
def export(
    workspace: options.Workspace = WORKSPACE,
    run: options.Run = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The ONNX file.", show_default="RUN.onnx")
    ] = None,
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="The frames' size.", show_default="the commonest in training"),
    ] = None,
) -> None:
    """Write a run as one ONNX file, for a machine without torch."""
    report(pipelines.export(workspace, out=out, run=run, size=size))


@app.command()
def study(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of {', '.join(defaults.STUDIES)}.")],
    workspace: options.Workspace = WORKSPACE,
    fraction: Annotated[
        float, Option(metavar="SHARE", help="Of train, to train on.")
    ] = defaults.STUDY_FRACTION,
    seeds: Annotated[int, Option(min=1, metavar="N", help="Train each variant this often.")] = 1,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="NAME",
            help="A timm baseline. Repeat for more.",
            show_default="a ViT, Swin, MViT, PVT and PiT",
        ),
    ] = None,
    side: Annotated[
        int, Option(min=32, metavar="PX", help="What baselines shrink a frame to.")
    ] = defaults.BASELINE_SIDE,
    init: options.Init = None,
    preset: options.Preset = "default",
    trunk: options.Trunk = defaults.TRUNK,
    trunk_weights: options.TrunkWeights = None,
    scale: options.Scale = None,
    steps: options.Steps = None,
    device: options.Device = "auto",
    cache_gb: options.CacheGb = defaults.CACHE_GB,
) -> None:
    """Run one of the paper's experiments, for a table and a plot."""
    studied = pipelines.study(
        name,
        workspace,
        fraction=fraction,
        seeds=seeds,
        models=models or [],
        side=side,
        init=init,
        preset=preset,
        trunk=trunk,
        trunk_weights=trunk_weights,
        scale=scale,
        steps=steps,
        device=device,
        cache_gb=cache_gb,
        track=track,
        report=report,
    )
    report(studied)


@app.command()
def pretrain(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of images for each class.")],
    workspace: options.Workspace = WORKSPACE,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The weights.",
            show_default="pretrained.safetensors in the workspace",
        ),
    ] = None,
    epochs: Annotated[
        int, Option(min=1, metavar="N", help="Passes over the images.")
    ] = defaults.PRETRAINING_EPOCHS,
    seed: options.Seed = 0,
    device: options.Device = "auto",
) -> None:
    """Pre-train the paper's preset on an ImageNet-style folder."""
    done = pipelines.pretrain(
        folder,
        workspace,
        out=out,
        epochs=epochs,
        seed=seed,
        device=device,
        track=track,
        report=report,
    )
    finish(done, done.workspace.command("train", "--preset", "paper", "--init", str(done.file)))
