"""`curate evaluate`: a run on labelled frames that it never saw, or cross-validation."""

from dataclasses import replace
from functools import partial

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.text import some
from cropscout.curation.labels.import_log import SKIPPED, read_log
from cropscout.pipelines.dataset.examples import (
    Example,
    examples_of,
    labels_of,
    readable,
    registered,
)
from cropscout.pipelines.dataset.screen import screen, usable_frames
from cropscout.pipelines.dataset.split_dataset import require_present
from cropscout.pipelines.evaluation.cross_validate import cross_validate
from cropscout.pipelines.evaluation.labelled_frames import (
    LABEL_OPTIONS,
    LabelledFrames,
    labelled_frames,
)
from cropscout.pipelines.evaluation.leakage import seen_by
from cropscout.pipelines.evaluation.results import Evaluated, save_evaluation
from cropscout.pipelines.features.load_run import load_run, require_same_views
from cropscout.pipelines.features.token_cache import TokenCache
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import MODEL_OPTIONS, EvaluateOptions
from cropscout.pipelines.reports.assessment import assess
from cropscout.pipelines.reports.scored import Cuts, ScoredExample, score_example
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.workspace import Workspace


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluated:
    """Score a run on the frames that it never saw, of the workspace or of the folder `source`.

    With `folds`, cross-validate instead: by the settings of the run, or of the newest if there is
    one, and by the training options that are given.
    """
    opened, source = Workspace(options.workspace), options.source
    if not source and options.named & LABEL_OPTIONS:
        raise UserError(
            "--anomaly-label, --normal-label, --unlabelled and --second-view are for a DIR."
        )
    if options.folds is not None:
        if source or options.folds < 2:
            raise UserError("--folds is 2 or more, and is for the workspace's own frames.")
        return cross_validate(opened, options.folds, _like_the_run(opened, options))
    if misplaced := [name for name in MODEL_OPTIONS if name in options.named]:
        raise UserError(f"--{misplaced[0].replace('_', '-')} is for training, so it needs --folds.")

    found = runs.find_run(opened, options.run)
    with labelled_frames(opened, found, options) as labelled:
        return _score_run(opened, labelled, found, options)


def _like_the_run(workspace: Workspace, options: EvaluateOptions) -> EvaluateOptions:
    if not options.run and not runs.list_runs(workspace):
        return options
    return options.like(runs.find_run(workspace, options.run).settings.choices)


def _score_run(
    home: Workspace, chosen: LabelledFrames, run: runs.Run, options: EvaluateOptions
) -> Evaluated:
    track, labelled, prefix = options.track, chosen.workspace, chosen.prefix
    views, settings = labelled.views(), run.settings
    require_same_views(run, views.second_folder is not None)
    screened = screen(labelled, track)
    usable, excluded = usable_frames(labelled, screened)
    left_out = {
        each.path: each.detail for each in read_log(labelled.log_file) if each.action == SKIPPED
    }
    left_out |= {name: place.reason for name, place in excluded.items()}
    left_out = {name: reason for name, reason in left_out.items() if name.startswith(prefix)}
    frames = [frame for frame in usable if frame.file_name.startswith(prefix)]
    if not frames:
        reasons = some((f"{name}: {reason}" for name, reason in left_out.items()), 3)
        raise UserError(f"No frame in {views.folder / prefix} can be used. {reasons}")
    seen = seen_by(run, home, labelled, frames, screened.signatures, track)
    kept = [index for index, frame in enumerate(frames) if frame.file_name not in seen.reasons]
    if not kept:
        raise UserError(
            f"No frame is left to score: {run.folder.name} has seen {len(seen.reasons):,} of them "
            f"or their ground, and {len(left_out):,} cannot be used. Label a new flight."
        )
    frames = [frames[index] for index in kept]
    require_present(labelled, views, frames)
    loaded = load_run(run, options.device, options.precision)
    embedder = loaded.embedder(views.folder, views.second_folder)
    cache = TokenCache(home.tokens_folder, 0, embedder.backbone)
    embedder = replace(embedder, cache=cache)
    frames = registered(labelled, embedder.views, frames, track)
    examples = examples_of(labelled.coco, frames, [seen.groups[index] for index in kept])

    cuts = Cuts(settings.threshold, settings.outline_cut)
    classes = list(dict.fromkeys([*settings.classes, *labels_of(examples)]))

    def score(example: Example) -> ScoredExample:
        heat = partial(embedder.heat, example.frame, loaded.detector)
        return score_example(example, heat, cuts, classes)

    scored = readable(track(embedder.each(score, examples), "Scoring frames", len(examples)))
    outcomes = [outcome for _, outcome in scored]
    facts = [
        f"The frames are from {views.folder / prefix}. "
        f"The threshold, {settings.threshold:.3f}, is the run's own.",
        *settings.cautions,
        *chosen.facts,
        *seen.facts,
    ]
    if left_out or seen.reasons:
        facts.append(
            f"Left out: {len(seen.reasons):,} frames that the run trained on or that share "
            f"their ground, and {len(left_out):,} files that cannot be used. frames.csv names them."
        )
    evaluated = Evaluated(
        home,
        runs.next_folder(home.evaluations_folder, f"{run.folder.resolve().name}-evaluation"),
        f"{run.folder.resolve().name} on {len(outcomes):,} frames that it never saw",
        facts,
        assess(outcomes, by_token=settings.split.by_token),
        [],
        {each.example.frame.file_name: each.score for each in outcomes},
        left_out | seen.reasons,
    )
    save_evaluation(evaluated, [outcomes], embedder.views, {})
    return evaluated
