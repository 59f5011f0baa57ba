"""Work on many files at once: threads for decoding, and processes for plain Python."""

import gc
import itertools
import logging
import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from cropscout.curation.common.errors import BadFileError

Item = TypeVar("Item")
Result = TypeVar("Result")
SMALL_CHUNK = 32  # headers or label files, for one chunk
WORTH_PROCESSES = 1500  # small jobs; fewer are done before a process has started
PROCESS_CHUNK, IDLE_SECONDS = 100, 5
CORES = min(8, os.cpu_count() or 1)  # more would only multiply the frames held in memory


class Track(Protocol):
    """Passes items through, and may show the progress."""

    def __call__(self, items: Iterable[Item], title: str, total: int, /) -> Iterable[Item]: ...


def untracked(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    return items


def attempt_each(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int = CORES,
    start: Callable[[], object] | None = None,
    *,
    chunk: int = 1,
) -> Iterator[tuple[Item, Result | BadFileError]]:
    """Yield each item with its result, or why its file is bad, in order and only a few ahead.

    Each thread calls `start` first. Items that take less than a handover go a `chunk` at a time.
    """
    with ThreadPoolExecutor(workers, initializer=start) as pool:
        ahead: deque[tuple[list[Item], Future[Any]]] = deque()
        left = iter(items)
        while (some := list(itertools.islice(left, chunk))) or ahead:
            if some:
                ahead.append((some, pool.submit(_attempts, work, some)))
            if len(ahead) > workers or not some:
                own, future = ahead.popleft()
                yield from zip(own, future.result(), strict=True)


def attempt_many(
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result | BadFileError]]:
    """As `attempt_each`, for small jobs that hold the interpreter. All must pickle."""
    if len(items) < WORTH_PROCESSES or CORES == 1:
        return attempt_each(work, items, chunk=SMALL_CHUNK)
    from joblib import Parallel, delayed  # unlike multiprocessing, it never reruns a user's script

    pool = Parallel(
        CORES,
        return_as="generator",
        batch_size=1,
        initializer=_start_process,
        idle_worker_timeout=IDLE_SECONDS,
    )
    chunks = (items[at : at + PROCESS_CHUNK] for at in range(0, len(items), PROCESS_CHUNK))
    results = pool(delayed(_attempts)(work, chunk) for chunk in chunks)
    return zip(items, itertools.chain.from_iterable(results), strict=True)


def set_up_process() -> None:
    """For a process that is ours alone."""
    # What these libraries say about a damaged file is in our own log, with the file's name.
    warnings.filterwarnings("ignore", module="PIL")
    logging.getLogger("tifffile").disabled = True
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    gc.set_threshold(100_000)  # a season is millions of small records, and none is a cycle


def _start_process() -> None:
    set_up_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C


def _attempts(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result | BadFileError]:
    results: list[Result | BadFileError] = []
    for item in items:
        try:
            results.append(work(item))
        except BadFileError as error:  # a new one, since its traceback holds the file
            results.append(BadFileError(error.problem, str(error)))
    return results
