"""`curate predict`."""

import threading
from dataclasses import replace
from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest, is_image
from cropscout.curation.common.parallel import Track
from cropscout.pipelines.app_process import run_app
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.load_run import load_run, require_same_views
from cropscout.pipelines.ingest.extract_frames import extract_frames
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import PredictOptions
from cropscout.pipelines.prediction.journal import Journal
from cropscout.pipelines.prediction.migrate import migrate
from cropscout.pipelines.prediction.out_folder import RESULTS, VIDEO_FRAMES, OutFolder
from cropscout.pipelines.prediction.outputs import Predicted
from cropscout.pipelines.prediction.remembered_options import folder_name, with_last_options
from cropscout.pipelines.prediction.score_frame import Scorer
from cropscout.pipelines.prediction.session import PredictionSession
from cropscout.pipelines.prediction.sources import RasterSource, open_source
from cropscout.pipelines.prediction.watch import watch_folder
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace


@takes(PredictOptions)
def predict(options: PredictOptions) -> Predicted:
    """Score a folder, image, orthomosaic or video, and write the table, maps and page in `out`.

    Pictures that `out` has from the same run are not scored again, and those that have left the
    folder stay in the results. Options that are not given are the last that `out` was written with.
    With `watch`, it goes on until Ctrl-C or until `stop` is set, and `report` is given a `Watching`
    at each update.
    """
    results, processes = OutFolder(Path(options.out).expanduser()), ProcessGroup()
    options = with_last_options(options, results)
    found = find_run(Workspace(options.workspace), options.run)
    require_same_views(found, options.second_view is not None)
    if options.watch and (options.keep_corrupt or processes.size > 1):
        raise UserError(
            "--watch has no --keep-corrupt: a damaged file looks like a half-written one."
            if options.keep_corrupt
            else "--watch runs in one process. Start one for each folder, without torchrun."
        )
    path = Path(options.folder).expanduser()
    second = Path(options.second_view).expanduser() if options.second_view else None
    if options.watch and path.is_file():
        raise UserError(f"--watch takes a folder, and {path} is a file.")
    if path.is_file() and not is_image(path.name):
        path = processes.once(lambda: _frames_of_video(path, results, options))
    source = open_source(path, second, found.settings, rescale=options.rescale)
    if options.labelme and isinstance(source, RasterSource):
        raise UserError(
            "--labelme takes frames. Correct an orthomosaic's patches.geojson in a GIS."
        )
    if not source.files() and not options.watch and not _was_scored(path, results):
        raise UserError(f"{options.folder} holds no image.")
    results.folder.mkdir(parents=True, exist_ok=True)

    with processes.sole_use(results.folder):
        processes.once(lambda: migrate(results))
        results.outputs.require_ours(RESULTS)
        loaded = load_run(found, options.device, options.precision)
        rescale = options.rescale and not isinstance(source, RasterSource)  # which does that itself
        embedder = loaded.embedder(path, second, strict=not options.keep_corrupt, rescale=rescale)
        embedder = replace(embedder, views=source.views)
        identity = digest(
            [found.settings, embedder.backbone.identity, options.keep_corrupt, options.rescale]
        )
        threshold = options.threshold or found.settings.threshold
        scorer = Scorer(
            loaded, source, embedder, results, processes.once(lambda: identity), threshold
        )
        session = PredictionSession(scorer, Journal(results, processes.rank), options)
        if options.watch:
            predicted = watch_folder(session, options.stop or threading.Event(), options.report)
        else:
            predicted = _score_all(session, processes, options.track)
        processes.once(session.drop_old_pictures)
    if not options.watch and all(each.score is None for each in predicted.predictions):
        raise UserError(f"No frame could be scored. {predicted.file} gives the reason for each.")
    if options.app and processes.leads:
        options.report(predicted)
        run_app(
            "prediction.app",
            options.port,
            str(path),
            str(results.folder),
            str(found.folder.resolve()),
            str(options.rescale),
        )
    return predicted


def _frames_of_video(path: Path, out: OutFolder, options: PredictOptions) -> Path:
    [video] = extract_frames(
        [path], options.every, out.folder / VIDEO_FRAMES, track=options.track
    ).videos
    if video.problems or not video.folder:
        raise UserError(
            f"{path}: {'; '.join(video.problems)}. The frames that could be read are in "
            f"{video.folder}; to go on without the rest, predict that folder."
        )
    return video.folder


def _was_scored(source: Path, out: OutFolder) -> bool:
    """Then its frames may all have been archived, and it still has results."""
    name = folder_name(source)
    return any(each.folder == name for each in Journal(out, 0).read())


def _score_all(session: PredictionSession, processes: ProcessGroup, track: Track) -> Predicted:
    files = processes.once(session.files)
    own = processes.share(
        processes.once(lambda: [each for each in files if each.key not in session.findings])
    )
    scored = list(track(session.score(own), "Scoring frames", len(own)))
    if processes.size > 1:
        problems = processes.gather([each for each in scored if not each.frame])
        session.read_journal()
        session.findings |= {(each.file_name, each.stamp): each for each in problems}
    return processes.once(
        lambda: session.publish([session.findings[each.key] for each in files], files)
    )
