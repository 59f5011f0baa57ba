"""`curate predict --watch`: scores frames as many drones drop them into one folder tree.

It looks at the folder again and again, since change notices do not work on network drives.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.outputs import NotOursError
from cropscout.pipelines.prediction.journal import Finding
from cropscout.pipelines.prediction.outputs import Predicted, Prediction
from cropscout.pipelines.prediction.session import NothingScoredError, PredictionSession
from cropscout.pipelines.prediction.sources import SourceFile

LOOK_SECONDS = 0.5
STILL_SECONDS = 2.0  # for which a file must not have changed, before it is read
STALLED_SECONDS = 60.0  # after which one that cannot be decoded is damaged, and not half-written
UPDATE_SECONDS = 10.0  # between two updates of the outputs, while there is a backlog
SCORING_AN_UPDATE = 4  # times as long as the last update took, which grows with the map
RATE_SECONDS = 300.0


@dataclass(frozen=True)
class Watching:
    """`backlog` are the frames that wait to be scored, or are still being written.

    `problem` is why the outputs could not be updated. With `app_waits`, the App opens afterwards.
    """

    scored: int
    anomalous: int
    unreadable: int
    backlog: int
    per_minute: float
    problem: str
    app_waits: bool


def watch_folder(
    session: PredictionSession, stop: threading.Event, report: Callable[[object], None]
) -> Predicted:
    """Until Ctrl-C or `stop`. A file that cannot be decoded is tried again when it changes."""
    since: dict[tuple[str, str], float] = {}  # when each file was first seen as it now is
    times, started, shown = deque[float](), time.monotonic(), None
    turn = UPDATE_SECONDS
    with suppress(KeyboardInterrupt):
        while not stop.is_set():
            files, now = _files(session), time.monotonic()
            since = {each.key: since.get(each.key, now) for each in files}
            ready = [
                each
                for each in sorted(files, key=lambda each: since[each.key])
                if each.key not in session.findings and now - since[each.key] >= STILL_SECONDS
            ]
            for scored in session.score(_until(now + turn, stop, ready)):
                times.extend([] if scored.problem else [time.monotonic()])
            while times and times[0] < now - RATE_SECONDS:
                times.popleft()

            settled = [
                finding
                for each in files
                if (finding := session.findings.get(each.key))
                and (not finding.problem or now - since[each.key] >= STALLED_SECONDS)
            ]
            if ready or shown != (len(settled), len(files)):
                shown = len(settled), len(files)
                before = time.monotonic()
                minutes = min(RATE_SECONDS, before - started) / 60
                report(_update(session, settled, files, len(times) / minutes))
                turn = max(UPDATE_SECONDS, SCORING_AN_UPDATE * (time.monotonic() - before))
            stop.wait(0 if ready else LOOK_SECONDS)

    files = _files(session)
    last = [
        session.findings.get(each.key)
        or Finding(*each.key, problem="the watch stopped before its turn")
        for each in files
    ]
    return session.publish(last, files)


def _files(session: PredictionSession) -> list[SourceFile]:
    """None while the folder is away: a network drive or a card may come back."""
    try:
        return session.files()
    except (UserError, OSError):
        return []


def _update(
    session: PredictionSession,
    settled: Sequence[Finding],
    files: Sequence[SourceFile],
    per_minute: float,
) -> Watching:
    """Scoring goes on even while the outputs cannot be written."""
    problem = ""
    try:
        findings: Sequence[Finding | Prediction] = session.publish(
            settled, files, live=True
        ).predictions
    except NothingScoredError:
        findings = settled
    except (NotOursError, PermissionError) as error:  # Windows locks a file that is open
        findings, problem = session.results(settled), str(error)
    unreadable = sum(each.score is None for each in findings)
    anomalous, backlog = sum(bool(each.anomalous) for each in findings), len(files) - len(settled)
    scored = len(findings) - unreadable
    return Watching(
        scored, anomalous, unreadable, backlog, per_minute, problem, session.options.app
    )


def _until(
    deadline: float, stop: threading.Event, files: Sequence[SourceFile]
) -> Iterator[SourceFile]:
    return itertools.takewhile(lambda _: time.monotonic() < deadline and not stop.is_set(), files)
