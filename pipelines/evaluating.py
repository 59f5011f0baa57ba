"""`curate evaluate`: a run on labelled frames that it never saw, or cross-validation."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from curation.audit import SKIPPED, read_log
from curation.errors import UserError
from curation.parallel import Track, untracked
from curation.sources import Unlabelled
from pipelines import defaults, runs
from pipelines.assessment import Outcome, assess
from pipelines.bank import readable
from pipelines.choices import Choices
from pipelines.corpus import require_unchanged
from pipelines.cross_validating import cross_validate
from pipelines.evaluation import Evaluated, save_evaluation
from pipelines.examples import Example, examples_of, registered
from pipelines.import_rules import absolute
from pipelines.importing import import_into
from pipelines.reviewing import screen
from pipelines.seen import seen_by
from pipelines.splitting import usable_frames, whereabouts
from pipelines.token_cache import TokenCache
from pipelines.weights import load_run, require_same_views
from pipelines.workspace import Settings, StrPath, Workspace, as_list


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
        return cross_validate(opened, folds, choices, seed, track, report)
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
    save_evaluation(evaluated, [outcomes], embedder.views, [])
    return evaluated
