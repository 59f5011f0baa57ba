"""`curate predict`."""

import threading
from collections import deque
from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest
from cropscout.curation.common.parallel import Track
from cropscout.pipelines.app_process import run_app
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.load_run import load_run, require_same_views
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import PredictOptions
from cropscout.pipelines.prediction.journal import Journal, OutFolder
from cropscout.pipelines.prediction.outputs import Predicted
from cropscout.pipelines.prediction.score_frame import Scorer, list_source_files
from cropscout.pipelines.prediction.session import PredictionSession
from cropscout.pipelines.prediction.watch import watch_folder
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace


@takes(PredictOptions)
def predict(options: PredictOptions) -> Predicted:
    """Score every image below a folder, and write the table, heat maps, maps and page in `out`.

    Frames that `out` has from the same run are not scored again. With `watch`, it goes on until
    Ctrl-C or until `stop` is set, and `report` is given a `Watching` at each update.
    """
    found, processes = find_run(Workspace(options.workspace), options.run), ProcessGroup()
    require_same_views(found, options.second_view is not None)
    if options.watch and (options.keep_corrupt or processes.size > 1):
        raise UserError(
            "--watch has no --keep-corrupt: a damaged file looks like a half-written one."
            if options.keep_corrupt
            else "--watch runs in one process. Start one for each folder, without torchrun."
        )
    source, results = Path(options.folder).expanduser(), OutFolder(Path(options.out).expanduser())
    second = Path(options.second_view).expanduser() if options.second_view else None
    if not list_source_files(source, second, results) and not options.watch:
        raise UserError(f"{options.folder} holds no image.")
    results.claim()

    with processes.sole_use(results.folder):
        loaded = load_run(found, options.device, options.precision)
        embedder = loaded.embedder(
            source, second, strict=not options.keep_corrupt, rescale=options.rescale
        )
        folders = [ascii(each and each.resolve()) for each in (source, second)]
        identity = digest(
            [
                found.settings,
                embedder.backbone.identity,
                folders,
                options.keep_corrupt,
                options.rescale,
            ]
        )
        journal = Journal(results, processes.once(lambda: identity), processes.rank)
        processes.once(journal.clear_others)
        session = PredictionSession(
            Scorer(loaded, embedder, results), journal, labelme=options.labelme
        )
        if options.watch:
            predicted = watch_folder(session, options.stop or threading.Event(), options.report)
        else:
            predicted = _score_all(session, results, processes, options.track)
    if not options.watch and all(each.problem for each in predicted.predictions):
        raise UserError(f"No frame could be scored. {predicted.file} gives the reason for each.")
    if options.app and processes.leads:
        options.report(predicted)
        run_app(
            "prediction.app",
            options.port,
            str(source),
            str(results.folder),
            str(found.folder.resolve()),
        )
    return predicted


def _score_all(
    session: PredictionSession, out: OutFolder, processes: ProcessGroup, track: Track
) -> Predicted:
    files = processes.once(session.files)
    own = processes.share(
        processes.once(lambda: [each for each in files if each.key not in session.findings])
    )
    deque(track(session.score(own), "Scoring frames", len(own)), maxlen=0)
    processes.wait()
    if processes.size > 1:
        session.take_in_other_processes()
    for name in {name for name, _ in session.findings} - {each.file_name for each in files}:
        out.heat_map(name).unlink(missing_ok=True)
    return processes.once(
        lambda: session.publish([session.findings[each.key] for each in files], files)
    )
