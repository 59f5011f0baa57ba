"""Plan, train and score: what training, cross-validation and studies all do."""

from collections.abc import Sequence

from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.options.model import FitOptions
from cropscout.pipelines.training.estimate import estimate
from cropscout.pipelines.training.plan import Plan, plan_training
from cropscout.pipelines.training.score import Fitted, score_trials
from cropscout.pipelines.training.train_views import train_views
from cropscout.pipelines.training.trials import Trial


def fit_trials(
    dataset: SplitDataset, trials: Sequence[Trial], options: FitOptions, processes: ProcessGroup
) -> tuple[Plan, list[Fitted]]:
    """The caller clears the plan's checkpoints once it has stored the results."""
    plan = plan_training(dataset, trials, options, processes)
    options.report(estimate(plan, options))
    learnt = train_views(plan, options.track)
    return plan, score_trials(plan, learnt, options.target_sensitivity, options.track)
