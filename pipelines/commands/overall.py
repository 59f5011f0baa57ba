"""The commands that span the whole workflow."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import pipelines
from pipelines import defaults
from pipelines.commands import options
from pipelines.commands.options import WORKSPACE
from pipelines.console import track
from pipelines.summaries import finish, report

app = Typer()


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
    ratio: options.Ratio = 1.0,
    augment: options.Augment = "all",
    seed: options.Seed = 0,
    name: options.Name = None,
    preset: options.Preset = "default",
    target_sensitivity: options.TargetSensitivity = defaults.TARGET_SENSITIVITY,
    trunk: options.Trunk = defaults.TRUNK,
    trunk_weights: options.TrunkWeights = None,
    scale: options.Scale = None,
    steps: options.Steps = None,
    device: options.Device = "auto",
    cache_gb: options.CacheGb = defaults.CACHE_GB,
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
        ratio=ratio,
        augment=augment,
        seed=seed,
        name=name,
        preset=preset,
        trunk_weights=trunk_weights,
        cache_gb=cache_gb,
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
