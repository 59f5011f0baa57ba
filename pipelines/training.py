"""`curate train`."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import mode

from curation.files import write_json
from curation.parallel import Track, untracked
from curation.splits.table import QUESTIONS, Place
from curation.tables import write_table
from model.metrics import Metrics
from pipelines import defaults, runs
from pipelines.assessment import Assessment, assess, units_of
from pipelines.choices import Choices
from pipelines.corpus import Corpus, open_corpus
from pipelines.fitting import Fitted, Fitter
from pipelines.model_report import write_report
from pipelines.team import Team
from pipelines.trials import Trial
from pipelines.weights import save_detector
from pipelines.workspace import StrPath, Workspace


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

    @property
    def test(self) -> Metrics:
        return self.assessment.metrics


def train(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    name: str | None = None,
    preset: str = "default",
    target_sensitivity: float = defaults.TARGET_SENSITIVITY,
    init: StrPath | None = None,
    trunk: str = defaults.TRUNK,
    trunk_weights: StrPath | None = None,
    scale: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    cache_gb: float = defaults.CACHE_GB,
    track: Track = untracked,
    report: Callable[[object], None] = lambda plan: None,
) -> Trained:
    """Fit the MVVT, choose its threshold on held-out groups, and measure it on test.

    `report` is given the `Plan` before the long work starts. After a kill, the same call resumes.
    """
    opened, team = Workspace(workspace), Team()
    runs.new_run_folder(opened, name)
    choices = Choices(
        preset,
        target_sensitivity,
        init,
        trunk,
        trunk_weights,
        scale,
        steps,
        device,
        precision,
        cache_gb,
    )
    corpus = open_corpus(opened, track)
    train, val, test = (corpus.parts == part for part in ("train", "val", "test"))
    trial = Trial(choices.recipe(), corpus.copies * train, val, test, seed, choices.start())
    with team.sole_use(opened.cache_folder):
        fitter = choices.fitter(corpus, [trial], team)
        report(fitter.plan())
        [fitted] = fitter.fit(target_sensitivity, track)

        val_ids, by_region = {each.frame.id for each in corpus.among(val)}, corpus.split.by_region
        on_val = [each for each in fitted.held_out if each.example.frame.id in val_ids]
        trained = Trained(
            opened,
            team.once(lambda: runs.new_run_folder(opened, name)),
            fitted.threshold,
            target_sensitivity,
            units_of(on_val, by_region=by_region).measure(),
            assess(fitted.test, by_region=by_region),
            {each.example.frame.file_name: each.score for each in on_val + fitted.test},
        )
        settings = _settings(corpus, choices, fitter, fitted, trial)
        team.once(lambda: _save(trained, settings, corpus, fitter, fitted))
    return trained


def _settings(
    corpus: Corpus, choices: Choices, fitter: Fitter, fitted: Fitted, trial: Trial
) -> runs.RunSettings:
    trunk, sizing, source = fitter.embedder.trunk, fitter.embedder.sizing, corpus.workspace.settings
    return runs.RunSettings(
        created=datetime.now(UTC).isoformat(timespec="milliseconds"),
        versions={name: version(name) for name in ("cropscout", "onnxruntime", "timm", "torch")},
        device=str(trunk.device),
        preset=choices.preset,
        trunk=trunk.choice.name,
        taps=trunk.choice.taps,
        architecture=asdict(trial.recipe.architecture),
        scale=sizing.scale,
        resolutions=sizing.resolutions,
        threshold=fitted.threshold,
        second_view=corpus.views.second_folder is not None,
        value_ranges=source.value_ranges,
        second_value_ranges=source.second_value_ranges,
        anomaly_labels=source.anomaly_labels,
        label=corpus.commonest_label(),
        target_sensitivity=choices.target_sensitivity,
        members=len(fitted.curves),
        steps=fitter.steps,
        seed=trial.seed,
        frame_size=mode(each.frame.size_wh for each in corpus.examples),
        choices=choices.of_the_model(),
        cache_gb=choices.cache_gb,
        split=corpus.split,
    )


def _save(
    trained: Trained, settings: runs.RunSettings, corpus: Corpus, fitter: Fitter, fitted: Fitted
) -> None:
    fingerprints = {each.file_name: each.fingerprint for each in trained.workspace.coco.images}
    scores = {each.example.frame.file_name: each.score for each in fitted.held_out + fitted.test}
    frames = {each.frame.file_name: each.frame for each in corpus.examples}
    registered = {name: not each.unregistered for name, each in frames.items() if each.second_view}
    rows = [
        (*place[:-1], *(each.get(place.file_name) for each in (fingerprints, scores, registered)))
        for place in corpus.places
    ]
    details = asdict(trained.assessment)
    metrics = {
        "threshold": trained.threshold,
        "test": details.pop("metrics"),
        "val": trained.val,
        "held_out": units_of(fitted.held_out, by_region=corpus.split.by_region).measure(),
        **details,
        "training_loss": [round(step.loss, 4) for step in fitted.curves[0]],
    }
    seen = [each.frame for each in corpus.among(corpus.parts != "test")]
    signatures = {each.fingerprint: corpus.screened.signatures[each.file_name] for each in seen}
    for left in trained.workspace.runs_folder.glob(f"{runs.UNFINISHED}*"):  # by a kill
        shutil.rmtree(left)
    with runs.new_folder(trained.folder) as draft:
        save_detector(draft / runs.WEIGHTS, fitted.detector, fitter.familiar())
        write_json(draft / runs.SETTINGS, settings)
        write_json(draft / runs.METRICS, metrics)
        write_json(draft / runs.SIGNATURES, signatures, indent=False)
        write_table(
            draft / runs.FRAMES, [*Place._fields[:-1], "fingerprint", "score", "registered"], rows
        )
        write_report(
            draft / runs.REPORT,
            f"{trained.folder.name} on its test frames",
            _facts(settings, registered),
            trained.assessment,
            fitted.test,
            corpus.views,
            fitted.curves,
        )
    fitter.checkpoints.clear()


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
