"""`curate evaluate --folds`."""

import numpy as np

from cropscout.curation.common.files import natural_order
from cropscout.curation.common.groups import Mask
from cropscout.curation.splits.folds import Folds
from cropscout.curation.splits.table import PARTS
from cropscout.pipelines.dataset.split_dataset import SplitDataset, open_split
from cropscout.pipelines.evaluation.results import Evaluated, save_evaluation
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.options.model import EvaluateOptions, ModelOptions
from cropscout.pipelines.reports.assessment import assess, units_of
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.fit import fit_trials
from cropscout.pipelines.training.trials import Trial, plan_trial


def cross_validate(workspace: Workspace, count: int, options: EvaluateOptions) -> Evaluated:
    dataset, processes = open_split(workspace, options.track), ProcessGroup()
    by_token = dataset.split.by_token
    folds, trials = fold_trials(dataset, options, count, options.seed)
    with processes.sole_use(workspace.cache_folder):
        plan, fitted = fit_trials(dataset, trials, options, processes)
        by_fold = [units_of(each.test, by_token=by_token).measure() for each in fitted]
        facts = [
            f"Each fold was scored by a model of the {options.preset} preset that never saw it. "
            "Its threshold was chosen without it too, "
            f"for a sensitivity of {options.target_sensitivity:g}. Learning curves are fold 1's."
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
            processes.once(
                lambda: runs.next_folder(workspace.evaluations_folder, f"{count}-folds")
            ),
            f"{count}-fold cross-validation on {len(outcomes):,} frames",
            facts,
            assess(outcomes, by_token=by_token),
            by_fold,
            {each.example.frame.file_name: each.score for each in outcomes},
            {row.file_name: row.reason for row in dataset.rows if row.split == "excluded"},
        )
        processes.once(
            lambda: save_evaluation(
                evaluated, [each.test for each in fitted], dataset.views, fitted[0].curves
            )
        )
        processes.once(plan.checkpoints.clear)
    return evaluated


def fold_trials(
    dataset: SplitDataset, options: ModelOptions, count: int, seed: int
) -> tuple[Folds, list[Trial]]:
    folds = dataset.grouped.folds(np.isin(dataset.parts, PARTS), count, seed)
    return folds, [
        fold_trial(dataset, options, folds.training(fold), folds.numbers == fold, seed)
        for fold in range(count)
    ]


def fold_trial(
    dataset: SplitDataset, options: ModelOptions, training: Mask, test: Mask, seed: int
) -> Trial:
    """It has no val, and holds out some of its own training frames."""
    copies, nothing = dataset.rebalanced(training, seed), np.zeros_like(test)
    return plan_trial(dataset, options, copies, nothing, test, ~training & ~test, seed)
