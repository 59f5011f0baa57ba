"""`curate evaluate --folds`."""

from collections.abc import Callable

import numpy as np

from curation.files import natural_order
from curation.parallel import Track
from curation.splits.folds import Folds
from pipelines import runs
from pipelines.assessment import assess, units_of
from pipelines.choices import Choices
from pipelines.corpus import Corpus, open_corpus
from pipelines.evaluation import Evaluated, save_evaluation
from pipelines.team import Team
from pipelines.trials import Trial
from pipelines.workspace import Workspace


def cross_validate(
    workspace: Workspace,
    count: int,
    choices: Choices,
    seed: int,
    track: Track,
    report: Callable[[object], None],
) -> Evaluated:
    corpus, team = open_corpus(workspace, track), Team()
    by_region = corpus.split.by_region
    folds, trials = fold_trials(corpus, choices, count, seed)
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
            lambda: save_evaluation(
                evaluated, [each.test for each in fitted], corpus.views, fitted[0].curves
            )
        )
        team.once(fitter.checkpoints.clear)
    return evaluated


def fold_trials(
    corpus: Corpus, choices: Choices, count: int, seed: int
) -> tuple[Folds, list[Trial]]:
    """None has a val: its members hold out groups of its own training frames."""
    everything, recipe, start = np.ones(len(corpus.parts), bool), choices.recipe(), choices.start()
    folds, trials = corpus.grouped.folds(everything, count, seed), []
    for fold in range(count):
        copies = corpus.rebalanced(folds.training(fold), seed)
        trials.append(Trial(recipe, copies, ~everything, folds.numbers == fold, seed, start))
    return folds, trials
