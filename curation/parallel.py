"""Work on many files at once. Reading and decoding release the interpreter, so threads serve."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from curation.errors import BadFileError

Item = TypeVar("Item")
Result = TypeVar("Result")
SMALL_READS = 32  # headers or label files, for one lot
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
    lot: int = 1,
) -> Iterator[tuple[Item, Result | BadFileError]]:
    """Yield each item with its result, or why its file is bad, in order and only a few ahead.

    Each thread calls `start` first. Items that take less than a handover go a `lot` at a time.
    """

    def attempt(item: Item) -> tuple[Item, Result | BadFileError]:
        try:
            return item, work(item)
        except BadFileError as error:
            return item, BadFileError(error.problem, str(error))  # its traceback holds the file

    with ThreadPoolExecutor(workers, initializer=start) as pool:
        ahead: deque[Future[Any]] = deque()
        left = iter(items)
        while some := list(itertools.islice(left, lot)):
            ahead.append(pool.submit(lambda own: list(map(attempt, own)), some))
            if len(ahead) > workers:
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()
