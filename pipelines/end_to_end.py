"""`curate run`."""

from cropscout.pipelines.ingest.import_labels import import_labelme
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import ImportLabelmeOptions, ReviewOptions, SplitOptions
from cropscout.pipelines.options.model import RunOptions, TrainOptions
from cropscout.pipelines.review.review_outliers import review_outliers
from cropscout.pipelines.split import build_split, check_split_options
from cropscout.pipelines.training.train import Trained, checked_train_options, train


@takes(RunOptions)
def run(options: RunOptions) -> Trained:
    """Import, screen, split and train. `report` is given each step's summary as it ends."""
    # A mistake in a later step's options should not wait for the import.
    check_split_options(options)
    checked_train_options(options)
    options.report(import_labelme(**options.given(ImportLabelmeOptions)))
    options.report(review_outliers(**options.given(ReviewOptions), app=False, suspects=False))
    options.report(build_split(**options.given(SplitOptions)))
    return train(**options.given(TrainOptions))
