"""`curate train`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import mode

import msgspec

from cropscout.curation.screening.outliers import reference_of
from cropscout.curation.splits.table import PARTS
from cropscout.model.metrics import Metrics
from cropscout.pipelines.dataset.examples import other_labels
from cropscout.pipelines.dataset.split_dataset import IN_BUFFER, SplitDataset, open_split
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import MODEL_OPTIONS, TrainOptions
from cropscout.pipelines.reports import cautions
from cropscout.pipelines.reports.assessment import Assessment, assess
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.fit import fit_trials
from cropscout.pipelines.training.plan import Plan
from cropscout.pipelines.training.save_run import save_run
from cropscout.pipelines.training.score import Fitted
from cropscout.pipelines.training.trials import plan_trial, start_weights

# Not `steps`: after a quick trial, it would spoil every later run.
_REMEMBERED = {*MODEL_OPTIONS, "seed", "cache_gb"} - {"steps"}


@dataclass(frozen=True)
class Trained:
    """`val` is measured on the held-out frames, by a model that never saw them.

    `scores` are theirs and test's, by file name. `cautions` say where not to trust the run.
    """

    workspace: Workspace
    folder: Path
    threshold: float
    target_sensitivity: float
    val: Metrics
    assessment: Assessment
    scores: dict[str, float]
    in_force: list[str]
    cautions: list[str]

    @property
    def test(self) -> Metrics:
        return self.assessment.metrics


@takes(TrainOptions)
def train(options: TrainOptions) -> Trained:
    """Fit both views, choose their weights and cuts on held-out frames, and measure it on test.

    Options that are not given are the newest run's. `report` is given an `Estimate` before the
    long work. After a kill, the same call resumes.
    """
    options = checked_train_options(options)
    opened, processes = Workspace(options.workspace), ProcessGroup()
    dataset = open_split(opened, options.track)
    train, val, test = (dataset.parts == part for part in PARTS)
    spare = (dataset.parts == IN_BUFFER) | val
    trial = plan_trial(dataset, options, dataset.copies * train, val, test, spare, options.seed)
    with processes.sole_use(opened.cache_folder):
        plan, [fitted] = fit_trials(dataset, [trial], options, processes)
        on_held, on_test = (
            assess(each, by_token=dataset.split.by_token) for each in (fitted.held_out, fitted.test)
        )
        settings = _settings(plan, options, fitted)
        trained = Trained(
            opened,
            processes.once(lambda: runs.new_run_folder(opened, options.name)),
            fitted.cuts.threshold,
            options.target_sensitivity,
            on_held.metrics,
            on_test,
            {each.example.frame.file_name: each.score for each in fitted.held_out + fitted.test},
            options.as_typed(_REMEMBERED),
            [
                *settings.cautions,
                *_about_conflicts(dataset),
                *cautions.about_figures(on_held, "the held-out"),
                *cautions.about_figures(on_test, "the test"),
            ],
        )
        processes.once(
            lambda: save_run(
                trained.folder, trained.cautions, settings, plan, fitted, on_held, on_test
            )
        )
    return trained


def _about_conflicts(dataset: SplitDataset) -> Iterator[str]:
    if number := sum(each.kind == "label_conflict" for each in dataset.screened.open_issues):
        yield (
            f"Frames whose labels conflict, and that nobody has decided on: {number:,}. "
            "curate review-outliers shows them."
        )


def checked_train_options(options: TrainOptions) -> TrainOptions:
    """With those of the newest run, where none is named."""
    opened = Workspace(options.workspace)
    runs.new_run_folder(opened, options.name)
    for run in [] if options.forget_rules else runs.list_runs(opened)[-1:]:
        stored = run.settings.choices | {
            "seed": run.settings.seed,
            "cache_gb": run.settings.cache_gb,
        }
        options = options.like({name: stored[name] for name in _REMEMBERED & stored.keys()})
    open_device(options.device, options.precision)
    start_weights(options)
    return options


def _settings(plan: Plan, options: TrainOptions, fitted: Fitted) -> runs.RunSettings:
    dataset, [trial], backbone = plan.dataset, plan.trials, plan.embedder.backbone
    sizing, source = plan.embedder.sizing, dataset.workspace.settings
    seen = [each.frame for each in dataset.among((trial.copies > 0) | trial.held)]
    reference = reference_of(seen, dataset.screened.measures, source.min_side, source.max_aspect)
    pixel_view, draws_outlines = fitted.detector.pixel_view, trial.recipe.architecture.cells > 1
    return runs.RunSettings(
        created=datetime.now(UTC).isoformat(timespec="milliseconds"),
        versions={name: version(name) for name in ("cropscout", "onnxruntime", "timm", "torch")},
        device=str(backbone.device),
        preset=options.preset,
        trunk=backbone.config.name,
        taps=backbone.config.taps,
        architecture=asdict(trial.recipe.architecture),
        scale=sizing.scale,
        resolutions=sizing.resolutions,
        threshold=fitted.cuts.threshold,
        outline_cut=fitted.cuts.outline,
        pixel_view=asdict(pixel_view.architecture) if pixel_view else None,
        pixel_weight=fitted.detector.pixel_weight,
        pixel_steps=len(fitted.curves.get("pixels", [])),
        second_view=dataset.views.second_folder is not None,
        value_ranges=source.value_ranges,
        second_value_ranges=source.second_value_ranges,
        anomaly_labels=source.anomaly_labels + source.guessed_labels,
        other_labels=other_labels(dataset.workspace),
        classes=plan.classes,
        cautions=[
            *cautions.about_labels(dataset.among(trial.copies > 0), draws_outlines=draws_outlines),
            *cautions.about_threshold(dataset.among(trial.held), by_token=dataset.split.by_token),
        ],
        target_sensitivity=options.target_sensitivity,
        steps=len(fitted.curves["tokens"]),
        seed=trial.seed,
        frame_size=mode(each.frame.size_wh for each in dataset.examples),
        choices=options.of_the_model(),
        cache_gb=options.cache_gb,
        split=dataset.split,
        training_frames=msgspec.Raw(msgspec.json.encode(reference)),
    )
