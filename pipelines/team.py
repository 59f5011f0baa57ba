"""The processes that torchrun starts, and the threads of each. They share one file system."""

import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from curation.errors import BadFileError
from curation.files import sole_use
from curation.parallel import CORES, attempt_each
from model.device import Device

T = TypeVar("T")
R = TypeVar("R")


class Team:
    """Without torchrun, a team of one. Only small messages pass, so gloo serves GPUs too."""

    def __init__(self) -> None:
        self.size = int(os.getenv("WORLD_SIZE", "1"))
        if self.size > 1 and not distributed.is_initialized():
            distributed.init_process_group("gloo", timeout=timedelta(days=1))
        self.rank = distributed.get_rank() if self.size > 1 else 0
        self.leads = self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def once(self, work: Callable[[], T]) -> T:
        """The leader does it, and all get its result."""
        result: list[Any] = [work() if self.leads else None]
        if self.size > 1:
            distributed.broadcast_object_list(result)
        return result[0]

    def sole_use(self, folder: Path) -> AbstractContextManager[None]:
        return sole_use(folder) if self.leads else nullcontext()


def lanes(device: Device, jobs: int = CORES) -> int:
    """How many jobs to run side by side. MPS cannot be called from two threads."""
    usable = {"cpu": torch.get_num_threads(), "mps": 1}.get(device.kind, CORES)
    return max(1, min(jobs, usable, CORES))


def in_lanes(
    work: Callable[[T], R], items: Iterable[T], count: int
) -> Iterator[tuple[T, R | BadFileError]]:
    with _cores_shared(count) as start:
        yield from attempt_each(work, items, count, start)


def side_by_side(jobs: Sequence[Iterator[object]], count: int) -> Iterator[None]:
    """Run long jobs in lanes, and pass on their steps. If one fails, or on Ctrl-C, all stop."""
    steps, stop = queue.SimpleQueue[Future[None] | None](), threading.Event()

    def advance(job: Iterator[object]) -> None:
        for _ in itertools.takewhile(lambda _: not stop.is_set(), job):
            steps.put(None)

    with _cores_shared(count) as start:
        # The odd jobs join the first round, so that no core idles in the last.
        pool = ThreadPoolExecutor(count + len(jobs) % count, initializer=start)
        left = len(jobs)
        try:
            for job in jobs:
                pool.submit(advance, job).add_done_callback(steps.put)
            while left:
                if ended := steps.get():
                    ended.result()
                    left -= 1
                else:
                    yield None
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


@contextmanager
def _cores_shared(count: int) -> Iterator[Callable[[], None]]:
    """A job for each core beats sharing out every small product. Gives a lane's first call."""
    threads = torch.get_num_threads()

    def start() -> None:
        torch.get_num_threads()  # or the thread's first product would reset the count
        torch.set_num_threads(max(1, threads // count))

    try:
        yield start
    finally:
        torch.set_num_threads(threads)
