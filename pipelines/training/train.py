"""`curate train`."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import mode

import msgspec
import numpy as np
import pandas as pd

from cropscout.curation.common.files import remove_unfinished, write_json
from cropscout.curation.common.parallel import untracked
from cropscout.curation.common.tables import write_data_frame
from cropscout.curation.overlap.stored import write_features
from cropscout.curation.screening.outliers import reference_of
from cropscout.curation.splits.table import PARTS, QUESTIONS
from cropscout.model.backbone.embedding import PATCHES
from cropscout.model.metrics import Metrics
from cropscout.model.novelty import MOST_KNOWN, NoveltyDetector, fit_novelty_detector, mean_token
from cropscout.pipelines.dataset.examples import other_labels
from cropscout.pipelines.dataset.index import features
from cropscout.pipelines.dataset.split_dataset import open_split
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.features.load_run import save_detector
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import MODEL_OPTIONS, TrainOptions
from cropscout.pipelines.reports.assessment import Assessment, assess, units_of
from cropscout.pipelines.reports.model_report import write_report
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.fit import fit_trials
from cropscout.pipelines.training.plan import Plan
from cropscout.pipelines.training.score import Fitted
from cropscout.pipelines.training.trials import Trial, recipe_for, start_weights

# Not `steps`: after a quick trial, it would spoil every later run.
_REMEMBERED = {*MODEL_OPTIONS, "seed", "cache_gb"} - {"steps"}


@dataclass(frozen=True)
class Trained:
    """`scores` are by file name: the test frames', and val's from the member that held them out."""

    workspace: Workspace
    folder: Path
    threshold: float
    target_sensitivity: float
    val: Metrics
    assessment: Assessment
    scores: dict[str, float]
    in_force: list[str]

    @property
    def test(self) -> Metrics:
        return self.assessment.metrics


@takes(TrainOptions)
def train(options: TrainOptions) -> Trained:
    """Fit the MVVT, choose its threshold on held-out groups, and measure it on test.

    Options that are not given are the newest run's. `report` is given an `Estimate` before the
    long work. After a kill, the same call resumes.
    """
    options = checked_train_options(options)
    opened, processes = Workspace(options.workspace), ProcessGroup()
    dataset = open_split(opened, options.track)
    train, val, test = (dataset.parts == part for part in PARTS)
    trial = Trial(
        recipe_for(options), dataset.copies * train, val, test, options.seed, start_weights(options)
    )
    with processes.sole_use(opened.cache_folder):
        plan, [fitted] = fit_trials(dataset, [trial], options, processes)
        val_ids, by_token = {each.frame.id for each in dataset.among(val)}, dataset.split.by_token
        on_val = [each for each in fitted.held_out if each.example.frame.id in val_ids]
        trained = Trained(
            opened,
            processes.once(lambda: runs.new_run_folder(opened, options.name)),
            fitted.threshold,
            options.target_sensitivity,
            units_of(on_val, by_token=by_token).measure(),
            assess(fitted.test, by_token=by_token),
            {each.example.frame.file_name: each.score for each in on_val + fitted.test},
            options.as_typed(_REMEMBERED),
        )
        processes.once(lambda: _save(trained, _settings(plan, options, fitted), plan, fitted))
    return trained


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
    seen = [each.frame for each in dataset.among(dataset.parts != "test")]
    reference = reference_of(seen, dataset.screened.measures, source.min_side, source.max_aspect)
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
        threshold=fitted.threshold,
        second_view=dataset.views.second_folder is not None,
        value_ranges=source.value_ranges,
        second_value_ranges=source.second_value_ranges,
        anomaly_labels=source.anomaly_labels + source.guessed_labels,
        other_labels=other_labels(dataset.workspace),
        label=dataset.commonest_label(),
        target_sensitivity=options.target_sensitivity,
        members=len(fitted.curves),
        steps=plan.steps,
        seed=trial.seed,
        frame_size=mode(each.frame.size_wh for each in dataset.examples),
        choices=options.of_the_model(),
        cache_gb=options.cache_gb,
        split=dataset.split,
        training_frames=msgspec.Raw(msgspec.json.encode(reference)),
    )


def _save(trained: Trained, settings: runs.RunSettings, plan: Plan, fitted: Fitted) -> None:
    dataset = plan.dataset
    frames = {each.frame.file_name: each.frame for each in dataset.examples}
    registered = {name: not each.unregistered for name, each in frames.items() if each.second_view}
    table = pd.DataFrame(dataset.rows).drop(columns="reason")
    for column, by_name in {
        "fingerprint": {each.file_name: each.fingerprint for each in dataset.workspace.coco.images},
        "score": {
            each.example.frame.file_name: each.score for each in fitted.held_out + fitted.test
        },
        "registered": registered,
    }.items():
        table[column] = table.file_name.map(by_name)
    details = trained.assessment.as_stored()
    metrics = {
        "threshold": trained.threshold,
        "test": details.pop("metrics"),
        "val": trained.val,
        "held_out": units_of(fitted.held_out, by_token=dataset.split.by_token).measure(),
        **details,
        "training_loss": [round(step.loss, 4) for step in fitted.curves[0]],
    }
    seen = [each.frame for each in dataset.among(dataset.parts != "test")]
    signatures = {
        each.fingerprint: dataset.screened.measures[each.file_name].signature for each in seen
    }
    remove_unfinished(trained.workspace.runs_folder)
    with runs.new_folder(trained.folder) as draft:
        save_detector(draft / runs.WEIGHTS, fitted.detector, _novelty_detector(plan))
        write_json(draft / runs.SETTINGS, settings)
        write_json(draft / runs.METRICS, metrics)
        write_json(draft / runs.SIGNATURES, signatures, indent=False)
        write_features(
            draft / runs.FEATURES,
            features(dataset.workspace, seen, untracked),
            np.array(dataset.grouped.frame_index.days)[dataset.parts != "test"].tolist(),
        )
        write_data_frame(draft / runs.FRAMES, table)
        write_report(
            draft / runs.REPORT,
            f"{trained.folder.name} on its test frames",
            _facts(settings, registered),
            trained.assessment,
            fitted.test,
            dataset.views,
            fitted.curves,
        )
    plan.checkpoints.clear()


def _novelty_detector(plan: Plan) -> NoveltyDetector | None:
    """What the frames in the bank look like. Bare pixels would say nothing."""
    if plan.embedder.backbone.config.name == PATCHES:
        return None
    frames = plan.bank.frames
    banked = [each for each in plan.dataset.examples if each.frame.id in frames]
    some = banked[:: -(-len(banked) // MOST_KNOWN)]
    means = [mean_token(frames[each.frame.id].orientations[0][0].tokens()) for each in some]
    return fit_novelty_detector(means, [each.group for each in some])


def _facts(settings: runs.RunSettings, registered: dict[str, bool]) -> list[str]:
    question = QUESTIONS.get(settings.split.question)
    failed = list(registered.values()).count(False)
    facts = [f"Test is {question}."] if question else []
    facts.append(
        f"The threshold, {settings.threshold:.3f}, was chosen for a sensitivity of "
        f"{settings.target_sensitivity:g} on frames of train and val, each scored by a model that "
        "never saw it. No test frame had a part in that."
    )
    if failed:
        facts.append(
            f"{failed:,} of {len(registered):,} second views could not be registered, and were "
            "stretched over their frames. frames.csv names them."
        )
    return facts
