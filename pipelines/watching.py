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

from pipelines.findings import Finding
from pipelines.flight import Flight
from pipelines.publishing import Predicted
from pipelines.scoring import Arrival

LOOK_SECONDS = 0.5
STILL_SECONDS = 2.0  # for which a file must not have changed, before it is read
STALLED_SECONDS = 60.0  # after which one that cannot be decoded is damaged, and not half-written
UPDATE_SECONDS = 10.0  # between two updates of the outputs, while there is a backlog
RATE_SECONDS = 300.0


@dataclass(frozen=True)
class Watching:
    """`backlog` are the frames that wait to be scored, or are still being written."""

    scored: int
    flagged: int
    unreadable: int
    backlog: int
    per_minute: float


def watch_flight(
    flight: Flight, stop: threading.Event, report: Callable[[object], None]
) -> Predicted:
    """Until Ctrl-C or `stop`. A file that cannot be decoded is tried again when it changes."""
    since: dict[tuple[str, str], float] = {}  # when each file was first seen as it now is
    times, started, shown = deque[float](), time.monotonic(), None
    with suppress(KeyboardInterrupt):
        while not stop.is_set():
            arrivals, now = flight.arrivals(), time.monotonic()
            since = {each.key: since.get(each.key, now) for each in arrivals}
            ready = [
                each
                for each in sorted(arrivals, key=lambda each: since[each.key])
                if each.key not in flight.findings and now - since[each.key] >= STILL_SECONDS
            ]
            for scored in flight.score(_until(now + UPDATE_SECONDS, stop, ready)):
                times.extend([] if scored.problem else [time.monotonic()])
            while times and times[0] < now - RATE_SECONDS:
                times.popleft()

            settled = [
                finding
                for each in arrivals
                if (finding := flight.findings.get(each.key))
                and (not finding.problem or now - since[each.key] >= STALLED_SECONDS)
            ]
            if ready or shown != (len(settled), len(arrivals)):
                shown = len(settled), len(arrivals)
                predicted = flight.publish(settled + flight.gone(arrivals))
                verdicts = [each.anomalous for each in predicted.predictions]
                unreadable = verdicts.count(None)
                minutes = min(RATE_SECONDS, time.monotonic() - started) / 60
                backlog = len(arrivals) - len(settled)
                report(
                    Watching(
                        len(verdicts) - unreadable,
                        verdicts.count(True),
                        unreadable,
                        backlog,
                        len(times) / minutes,
                    )
                )
            stop.wait(0 if ready else LOOK_SECONDS)

    arrivals = flight.arrivals()
    last = [
        flight.findings.get(each.key)
        or Finding(*each.key, problem="the watch stopped before its turn")
        for each in arrivals
    ]
    return flight.publish(last + flight.gone(arrivals))


def _until(
    deadline: float, stop: threading.Event, arrivals: Sequence[Arrival]
) -> Iterator[Arrival]:
    return itertools.takewhile(
        lambda _: time.monotonic() < deadline and not stop.is_set(), arrivals
    )
