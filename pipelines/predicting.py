"""`curate predict`."""

import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from curation.errors import UserError
from curation.files import digest
from curation.parallel import Track, untracked
from pipelines import defaults
from pipelines.app import run_app
from pipelines.findings import Journal, OutFolder
from pipelines.flight import Flight
from pipelines.publishing import Predicted
from pipelines.runs import find_run
from pipelines.scoring import Scorer, arrivals_in
from pipelines.team import Team
from pipelines.watching import watch_flight
from pipelines.weights import load_run, require_same_views
from pipelines.workspace import StrPath, Workspace


def predict(
    folder: StrPath,
    out: StrPath,
    workspace: StrPath = defaults.WORKSPACE,
    *,
    run: StrPath | None = None,
    second_view: StrPath | None = None,
    watch: bool = False,
    labelme: bool = False,
    app: bool = False,
    port: int | None = None,
    rescale: bool = True,
    keep_corrupt: bool = False,
    device: str = "auto",
    precision: str = "auto",
    stop: threading.Event | None = None,
    track: Track = untracked,
    report: Callable[[object], None] = lambda progress: None,
) -> Predicted:
    """Score every image below a folder, and write the table, heat maps, maps and page in `out`.

    Frames that `out` has from the same run are not scored again. With `watch`, it goes on until
    Ctrl-C or until `stop` is set, and `report` is given a `Watching` at each update.
    """
    found, team = find_run(Workspace(workspace), run), Team()
    require_same_views(found, second_view is not None)
    if watch and (keep_corrupt or team.size > 1):
        raise UserError(
            "--watch has no --keep-corrupt: a damaged file looks like a half-written one."
            if keep_corrupt
            else "--watch runs in one process. Start one for each folder, without torchrun."
        )
    source, results = Path(folder).expanduser(), OutFolder(Path(out).expanduser())
    second = Path(second_view).expanduser() if second_view else None
    if not arrivals_in(source, second, results) and not watch:
        raise UserError(f"{folder} holds no image.")
    results.claim()

    with team.sole_use(results.folder):
        loaded = load_run(found, device, precision)
        embedder = loaded.embedder(source, second, strict=not keep_corrupt, rescale=rescale)
        folders = [ascii(each and each.resolve()) for each in (source, second)]
        identity = digest([found.settings, embedder.trunk.identity, folders, keep_corrupt, rescale])
        journal = Journal(results, team.once(lambda: identity), team.rank)
        team.once(journal.clear_others)
        flight = Flight(Scorer(loaded, embedder, results), journal, labelme=labelme)
        if watch:
            predicted = watch_flight(flight, stop or threading.Event(), report)
        else:
            predicted = _score_all(flight, results, team, track)
    if not watch and all(each.problem for each in predicted.predictions):
        raise UserError(f"No frame could be scored. {predicted.file} gives the reason for each.")
    if app and team.leads:
        report(predicted)
        run_app(
            "predictions_app", port, str(source), str(results.folder), str(found.folder.resolve())
        )
    return predicted


def _score_all(flight: Flight, out: OutFolder, team: Team, track: Track) -> Predicted:
    arrivals = team.once(flight.arrivals)
    own = team.share(
        team.once(lambda: [each for each in arrivals if each.key not in flight.findings])
    )
    deque(track(flight.score(own), "Scoring frames", len(own)), maxlen=0)
    team.wait()
    if team.size > 1:
        flight.take_in_other_processes()
    for name in {name for name, _ in flight.findings} - {each.file_name for each in arrivals}:
        out.heat_map(name).unlink(missing_ok=True)
    return team.once(lambda: flight.publish(flight.findings[each.key] for each in arrivals))
