"""`curate evaluate`: a run on labelled frames that it never saw, or cross-validation."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from curation.audit import SKIPPED, read_log
from curation.errors import UserError
from curation.files import natural_order, write_json
from curation.parallel import Track, untracked
from curation.sources import Unlabelled
from curation.tables import write_table
from curation.views import Views
from model.metrics import Metrics
from model.trainer import Step
from pipelines import defaults, runs
from pipelines.assessment import Assessment, Outcome, assess, units_of
from pipelines.bank import readable
from pipelines.choices import Choices
from pipelines.corpus import open_corpus, require_unchanged
from pipelines.examples import Example, examples_of, registered
from pipelines.import_rules import absolute
from pipelines.importing import import_into
from pipelines.model_report import write_report
from pipelines.reviewing import screen
from pipelines.seen import seen_by
from pipelines.splitting import usable_frames, whereabouts
from pipelines.team import Team
from pipelines.token_cache import TokenCache
from pipelines.trials import Trial
from pipelines.weights import load_run, require_same_views
from pipelines.workspace import Settings, StrPath, Workspace, as_list


@dataclass(frozen=True)
class Evaluated:
    """`scores` are by file name, and so is `left_out`, which gives each frame's reason."""

    workspace: Workspace
    folder: Path
    title: str
    facts: list[str]
    assessment: Assessment
    by_fold: list[Metrics]
    scores: dict[str, float]
    left_out: dict[str, str]

    @property
    def metrics(self) -> Metrics:
        return self.assessment.metrics


def evaluate(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    source: StrPath | None = None,
    run: StrPath | None = None,
    folds: int | None = None,
    anomaly_labels: Sequence[str] = (),
    unlabelled: Unlabelled | None = None,
    second_view: StrPath | None = None,
    preset: str | None = None,
    target_sensitivity: float | None = None,
    trunk: str | None = None,
    trunk_weights: StrPath | None = None,
    scale: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    cache_gb: float = defaults.CACHE_GB,
    track: Track = untracked,
    report: Callable[[object], None] = lambda plan: None,
) -> Evaluated:
    """Score a run on the frames that it never saw, of the workspace or of the folder `source`.

    With `folds`, cross-validate instead: by the settings of the run, or of the newest if there is
    one, and by the training options that are given.
    """
    opened = Workspace(workspace)
    options = {
        "preset": preset,
        "target_sensitivity": target_sensitivity,
        "trunk": trunk,
        "trunk_weights": trunk_weights,
        "scale": scale,
        "steps": steps,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if not source and (anomaly_labels or unlabelled or second_view):
        raise UserError("--anomaly-label, --unlabelled and --second-view are for a DIR of frames.")
    if folds is not None:
        if source or folds < 2:
            raise UserError("--folds is 2 or more, and is for the workspace's own frames.")
        like = runs.find_run(opened, run) if run or runs.list_runs(opened) else None
        inherited = like.settings.choices if like and preset in (None, like.settings.preset) else {}
        choices = Choices(
            device=device, precision=precision, cache_gb=cache_gb, **(inherited | given)
        )
        return _cross_validate(opened, folds, choices, seed, track, report)
    if given:
        raise UserError(
            f"--{next(iter(given)).replace('_', '-')} is for training, so it needs --folds."
        )

    found = runs.find_run(opened, run)
    if not source:
        return _score_run(opened, opened, found, device, precision, track)
    require_same_views(found, second_view is not None)
    with tempfile.TemporaryDirectory() as scratch:
        rules = Settings(
            source=absolute(source),
            second_view=absolute(second_view) if second_view else None,
            anomaly_labels=as_list(anomaly_labels) or _labels_in_use(opened, found),
            unlabelled=unlabelled or "skip",
        )
        # A flight without one of the run's labels is no mistake.
        imported = import_into(
            Workspace(scratch), rules, track, labels_may_be_absent=not anomaly_labels
        )
        if not imported.workspace.coco.images:
            raise UserError(
                f"No image in {source} has a usable label. To score it, use curate predict."
            )
        return _score_run(opened, Workspace(scratch), found, device, precision, track)


def _labels_in_use(workspace: Workspace, run: runs.Run) -> list[str]:
    own = workspace.settings.anomaly_labels if workspace.exists() else []
    return run.settings.anomaly_labels or own or [run.settings.label]


def _score_run(
    home: Workspace, labelled: Workspace, run: runs.Run, device: str, precision: str, track: Track
) -> Evaluated:
    screened, views, settings = screen(labelled, track), labelled.views(), run.settings
    require_same_views(run, views.second_folder is not None)
    frames, excluded = usable_frames(labelled, screened)
    flights = whereabouts(labelled.coco, frames).flights if frames else []
    seen, groups = seen_by(run, frames, flights, screened.signatures)
    left_out = {
        each.path: each.detail for each in read_log(labelled.log_file) if each.action == SKIPPED
    }
    left_out |= {name: place.reason for name, place in excluded.items()} | seen
    kept = [index for index, frame in enumerate(frames) if frame.file_name not in seen]
    if not kept:
        raise UserError(
            f"No frame is left to score: {run.folder.name} has seen {len(seen):,} of them or their "
            f"neighbours, and {len(excluded):,} cannot be used. Label a flight that it never saw."
        )
    frames = [frames[index] for index in kept]
    require_unchanged(labelled, views, frames)
    loaded = load_run(run, device, precision)
    embedder = loaded.embedder(views.folder, views.second_folder)
    cache = TokenCache(home.cache_folder / "tokens", 0, embedder.trunk.width)
    embedder = replace(embedder, cache=cache)
    if settings.registers_views:
        frames = registered(labelled, embedder.views, frames, track)
    examples = examples_of(labelled.coco, frames, [groups[index] for index in kept])

    def score(example: Example) -> Outcome:
        [heat] = embedder.heats(example.frame, embedder.whole(example.frame), [loaded.detector])
        return Outcome(example, heat, settings.threshold)

    scored = readable(track(embedder.each(score, examples), "Scoring frames", len(examples)))
    outcomes = [outcome for _, outcome in scored]
    facts = [
        f"The frames are from {views.folder}. "
        f"The threshold, {settings.threshold:.3f}, is the run's own."
    ]
    if left_out:
        facts.append(
            f"Left out: {len(seen):,} frames that the run trained on or that lie beside those, and "
            f"{len(left_out) - len(seen):,} files that cannot be used. frames.csv names them."
        )
    evaluated = Evaluated(
        home,
        runs.next_folder(home.evaluations_folder, f"{run.folder.resolve().name}-evaluation"),
        f"{run.folder.resolve().name} on {len(outcomes):,} frames that it never saw",
        facts,
        assess(outcomes, by_region=settings.split.by_region),
        [],
        {each.example.frame.file_name: each.score for each in outcomes},
        left_out,
    )
    _save(evaluated, [outcomes], embedder.views, [])
    return evaluated


def _cross_validate(
    workspace: Workspace,
    count: int,
    choices: Choices,
    seed: int,
    track: Track,
    report: Callable[[object], None],
) -> Evaluated:
    corpus, team = open_corpus(workspace, track), Team()
    everything, by_region = np.ones(len(corpus.parts), bool), corpus.split.by_region
    folds = corpus.grouped.folds(everything, count, seed)
    recipe, start = choices.recipe(), choices.start()
    trials = [
        Trial(
            recipe,
            corpus.rebalanced(folds.training(fold), seed),
            ~everything,
            folds.numbers == fold,
            seed,
            start,
        )
        for fold in range(count)
    ]
    with team.sole_use(workspace.cache_folder):
        fitter = choices.fitter(corpus, trials, team)
        report(fitter.plan())
        fitted = fitter.fit(choices.target_sensitivity, track)
        by_fold = [units_of(each.test, by_region=by_region).measure() for each in fitted]
        facts = [
            f"Each fold was scored by a model of the {choices.preset} preset that never saw it. "
            "Its threshold was chosen without it too, "
            f"for a sensitivity of {choices.target_sensitivity:g}. Learning curves are fold 1's."
        ]
        if folds.cut:
            facts.append(
                "Groups were cut into runs, with a gap between them, so a model saw other parts of "
                "the flights that it was scored on. That is a weaker test than whole flights."
            )
        if lacking := sum(each.auroc is None for each in by_fold):
            facts.append(
                f"{lacking} of the folds lack a class. The pooled figures still count their frames."
            )
        outcomes = sorted(
            (each for fold in fitted for each in fold.test),
            key=lambda each: natural_order(each.example.frame.file_name),
        )
        evaluated = Evaluated(
            workspace,
            team.once(lambda: runs.next_folder(workspace.evaluations_folder, f"{count}-folds")),
            f"{count}-fold cross-validation on {len(outcomes):,} frames",
            facts,
            assess(outcomes, by_region=by_region),
            by_fold,
            {each.example.frame.file_name: each.score for each in outcomes},
            {place.file_name: place.reason for place in corpus.places if place.split == "excluded"},
        )
        team.once(
            lambda: _save(evaluated, [each.test for each in fitted], corpus.views, fitted[0].curves)
        )
        team.once(fitter.checkpoints.clear)
    return evaluated


def _save(
    evaluated: Evaluated,
    folds: Sequence[Sequence[Outcome]],
    views: Views,
    learning: Sequence[Sequence[Step]],
) -> None:
    rows: list[tuple[object, ...]] = [
        (
            each.example.frame.file_name,
            each.example.anomalous,
            each.example.group,
            number,
            each.score,
            each.threshold,
            "",
        )
        for number, outcomes in enumerate(folds, 1)
        for each in outcomes
    ]
    rows += [(name, *[None] * 5, reason) for name, reason in evaluated.left_out.items()]
    columns = ["file_name", "anomalous", "group", "fold", "score", "threshold", "left_out"]
    outcomes = [each for own in folds for each in own]
    with runs.new_folder(evaluated.folder) as draft:
        write_json(
            draft / runs.METRICS, asdict(evaluated.assessment) | {"by_fold": evaluated.by_fold}
        )
        write_table(draft / runs.FRAMES, columns, rows)
        write_report(
            draft / runs.REPORT,
            evaluated.title,
            evaluated.facts,
            evaluated.assessment,
            outcomes,
            views,
            learning,
        )
