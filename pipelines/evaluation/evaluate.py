"""`curate evaluate`: a run on labelled frames that it never saw, or cross-validation."""

import tempfile
from dataclasses import replace

from cropscout.curation.common.errors import UserError
from cropscout.curation.labels.import_log import SKIPPED, read_log
from cropscout.pipelines.dataset.examples import Example, examples_of, readable, registered
from cropscout.pipelines.dataset.screen import index_frames, screen, usable_frames
from cropscout.pipelines.dataset.split_dataset import require_unchanged
from cropscout.pipelines.evaluation.cross_validate import cross_validate
from cropscout.pipelines.evaluation.leakage import seen_by
from cropscout.pipelines.evaluation.results import Evaluated, save_evaluation
from cropscout.pipelines.features.load_run import load_run, require_same_views
from cropscout.pipelines.features.token_cache import TokenCache
from cropscout.pipelines.ingest.import_labels import import_into
from cropscout.pipelines.ingest.remembered_options import absolute, with_label_rules
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import MODEL_OPTIONS, EvaluateOptions, ModelOptions
from cropscout.pipelines.reports.assessment import ScoredExample, assess
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.settings import WorkspaceSettings
from cropscout.pipelines.store.workspace import Workspace


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluated:
    """Score a run on the frames that it never saw, of the workspace or of the folder `source`.

    With `folds`, cross-validate instead: by the settings of the run, or of the newest if there is
    one, and by the training options that are given.
    """
    opened, source = Workspace(options.workspace), options.source
    if not source and options.named & {"anomaly_labels", "unlabelled", "second_view"}:
        raise UserError("--anomaly-label, --unlabelled and --second-view are for a DIR of frames.")
    if options.folds is not None:
        if source or options.folds < 2:
            raise UserError("--folds is 2 or more, and is for the workspace's own frames.")
        return cross_validate(opened, options.folds, _like_the_run(opened, options))
    if misplaced := [name for name in MODEL_OPTIONS if name in options.named]:
        raise UserError(f"--{misplaced[0].replace('_', '-')} is for training, so it needs --folds.")

    found = runs.find_run(opened, options.run)
    if not source:
        return _score_run(opened, opened, found, options)
    require_same_views(found, options.second_view is not None)
    rules = with_label_rules(WorkspaceSettings(source=absolute(source)), options)
    if not rules.anomaly_labels:  # a flight without one of the run's labels is no mistake
        rules.anomaly_labels = rules.known_anomaly_labels = _labels_in_use(opened, found)
    with tempfile.TemporaryDirectory() as scratch:
        if not import_into(Workspace(scratch), rules, options.track).workspace.coco.images:
            raise UserError(
                f"No image in {source} has a usable label. To score it, use curate predict."
            )
        return _score_run(opened, Workspace(scratch), found, options)


def _like_the_run(workspace: Workspace, options: EvaluateOptions) -> EvaluateOptions:
    """The run's model options, where no other is named. Another preset starts from its defaults."""
    if not options.run and not runs.list_runs(workspace):
        return options
    settings = runs.find_run(workspace, options.run).settings
    if "preset" in options.named and options.preset != settings.preset:
        return options
    return replace(options, **settings.choices | options.given(ModelOptions))


def _labels_in_use(workspace: Workspace, run: runs.Run) -> list[str]:
    own = workspace.settings.anomaly_labels if workspace.exists() else []
    return run.settings.anomaly_labels or own or [run.settings.label]


def _score_run(
    home: Workspace, labelled: Workspace, run: runs.Run, options: EvaluateOptions
) -> Evaluated:
    track = options.track
    screened, views, settings = screen(labelled, track), labelled.views(), run.settings
    require_same_views(run, views.second_folder is not None)
    frames, excluded = usable_frames(labelled, screened)
    flights = index_frames(labelled.coco, frames).flights if frames else []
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
    loaded = load_run(run, options.device, options.precision)
    embedder = loaded.embedder(views.folder, views.second_folder)
    cache = TokenCache(home.tokens_folder, 0, embedder.backbone.width)
    embedder = replace(embedder, cache=cache)
    frames = registered(labelled, embedder.views, frames, track)
    examples = examples_of(labelled.coco, frames, [groups[index] for index in kept])

    def score(example: Example) -> ScoredExample:
        [heat] = embedder.heats(example.frame, embedder.whole(example.frame), [loaded.detector])
        return ScoredExample(example, heat, settings.threshold)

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
        assess(outcomes, by_token=settings.split.by_token),
        [],
        {each.example.frame.file_name: each.score for each in outcomes},
        left_out,
    )
    save_evaluation(evaluated, [outcomes], embedder.views, [])
    return evaluated
