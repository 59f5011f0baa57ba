"""`curate review-outliers`."""

from contextlib import suppress

from msgspec.structs import replace

from cropscout.curation.common.errors import InUseError
from cropscout.curation.common.files import sole_use
from cropscout.curation.common.parallel import untracked
from cropscout.curation.screening.suspects import read_out_of_fold_scores
from cropscout.pipelines.app_process import run_app
from cropscout.pipelines.dataset.screen import Screened, screen
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import ReviewOptions
from cropscout.pipelines.store.runs import list_runs
from cropscout.pipelines.store.workspace import Workspace


@takes(ReviewOptions)
def review_outliers(options: ReviewOptions) -> Screened:
    """Screen the frames, and show those with an issue in the FiftyOne App until Ctrl-C.

    The two limits are remembered; 0 lifts one. After a new run, the labels are cross-checked
    unless `suspects` is off. `report` is given the screening's summary before the App opens.
    """
    opened, track = Workspace(options.workspace), options.track
    limits = {"min_side": options.min_side, "max_aspect": options.max_aspect}
    if given := {name: value or None for name, value in limits.items() if value is not None}:
        opened.require_classes()
        with opened.writing(), opened.outputs.update() as update:
            opened.stage_settings(update, replace(Workspace(opened.folder).settings, **given))
    screened = screen(opened, track)
    # The paper's preset has no backbone for the fold models to stand on.
    newest = [run for run in list_runs(opened) if options.suspects and run.settings.scale][-1:]
    if newest and newest[0].settings.created != read_out_of_fold_scores(opened.cache_folder).run:
        from cropscout.pipelines.review.suspect_labels import cross_check  # loads torch

        # During a training, whose run will be the one to check with, people can still review.
        with suppress(InUseError), sole_use(opened.cache_folder):
            cross_check(opened, newest[0], screened, track, options.report)
        screened = screen(opened, untracked)
    if not options.app or not (screened.issues or options.all_frames):
        return screened
    options.report(screened)
    run_app(
        "review.app", options.port, str(opened.folder), "all" if options.all_frames else "issues"
    )
    return screen(Workspace(opened.folder), untracked)
