"""`curate run` and `curate demo`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from curation.errors import UserError
from curation.orientations import parse_augment
from curation.parallel import Track, untracked
from curation.sources import Unlabelled
from curation.splits.balancing import Balance
from pipelines import defaults, survey
from pipelines.choices import Choices
from pipelines.importing import import_labelme
from pipelines.predicting import predict
from pipelines.publishing import Predicted
from pipelines.reviewing import review_outliers
from pipelines.runs import new_run_folder
from pipelines.splitting import build_split
from pipelines.training import Trained, train
from pipelines.workspace import StrPath, Workspace


@dataclass(frozen=True)
class Generated:
    folder: Path
    faults: dict[str, str]


@dataclass(frozen=True)
class Demonstrated:
    """`truth` says which frames of the new flight were given a weed."""

    trained: Trained
    predicted: Predicted
    truth: dict[str, bool]


def run(
    source: StrPath,
    workspace: StrPath = defaults.WORKSPACE,
    *,
    anomaly_labels: Sequence[str] = (),
    unlabelled: Unlabelled | None = None,
    second_view: StrPath | None = None,
    annotators: Sequence[StrPath] = (),
    encoding: str | None = None,
    group_by: str = "auto",
    test: Sequence[str] = (),
    balance: str = "over",
    ratio: float = 1.0,
    augment: str = "all",
    seed: int = 0,
    name: str | None = None,
    preset: str = "default",
    target_sensitivity: float = defaults.TARGET_SENSITIVITY,
    trunk: str = defaults.TRUNK,
    trunk_weights: StrPath | None = None,
    scale: float | None = None,
    steps: int | None = None,
    device: str = "auto",
    cache_gb: float = defaults.CACHE_GB,
    track: Track = untracked,
    report: Callable[[object], None] = lambda summary: None,
) -> Trained:
    """Import, screen, split and train. `report` is given each step's summary as it ends."""
    # A mistake in a later step's options should not wait for the import.
    new_run_folder(Workspace(workspace), name)
    Choices(preset, target_sensitivity, None, trunk, trunk_weights, scale, steps, device)
    Balance(balance, ratio)
    parse_augment(augment)
    imported = import_labelme(
        source,
        workspace,
        anomaly_labels=anomaly_labels,
        unlabelled=unlabelled,
        second_view=second_view,
        annotators=annotators,
        encoding=encoding,
        track=track,
    )
    report(imported)
    report(review_outliers(workspace, app=False, suspects=False, track=track))
    report(
        build_split(
            workspace,
            group_by=group_by,
            test=test,
            balance=balance,
            ratio=ratio,
            augment=augment,
            seed=seed,
            track=track,
        )
    )
    return train(
        workspace,
        name=name,
        preset=preset,
        trunk_weights=trunk_weights,
        cache_gb=cache_gb,
        target_sensitivity=target_sensitivity,
        trunk=trunk,
        scale=scale,
        steps=steps,
        seed=seed,
        device=device,
        track=track,
        report=report,
    )


def demo(
    out: StrPath = defaults.DEMO_FOLDER,
    workspace: StrPath | None = None,
    *,
    trunk: str = defaults.TRUNK,
    steps: int | None = None,
    track: Track = untracked,
    report: Callable[[object], None] = lambda summary: None,
) -> Demonstrated:
    """`run` and `predict` on a generated survey. Everything, the workspace too, goes in `out`."""
    folder = Path(out).expanduser()
    notice = folder / "GENERATED.txt"
    if folder.exists() and any(folder.iterdir()) and not notice.exists():
        raise UserError(f"{folder} holds other files. Give the demo a new folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    notice.write_text(survey.NOTICE, encoding="utf-8")
    survey.generate_survey(folder / "survey")
    truth = survey.generate_flight(folder / "new-flight")
    report(Generated(folder, survey.FAULTS))

    workspace = workspace or folder / "workspace"
    trained = run(
        folder / "survey",
        workspace,
        anomaly_labels=["weed"],
        trunk=trunk,
        steps=steps,
        track=track,
        report=report,
    )
    report(trained)
    predicted = predict(
        folder / "new-flight",
        folder / "predictions",
        workspace,
        run=trained.folder.resolve(),
        track=track,
    )
    return Demonstrated(trained, predicted, truth)
