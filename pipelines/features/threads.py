"""Shares a machine's cores among jobs that call torch."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

import torch

from cropscout.curation.common.errors import BadFileError
from cropscout.curation.common.parallel import CORES, attempt_each
from cropscout.model.device import Device

STEPS_A_TURN = 10
T = TypeVar("T")
R = TypeVar("R")


def worker_count(device: Device, jobs: int = CORES) -> int:
    """How many jobs to run side by side. MPS cannot be called from two threads."""
    usable = {"cpu": torch.get_num_threads(), "mps": 1}.get(device.kind, CORES)
    return max(1, min(jobs, usable, CORES))


def trainer_count(device: Device, jobs: int) -> int:
    """How many networks to train side by side. One keeps a GPU busy."""
    return worker_count(device, jobs) if device.kind == "cpu" else 1


def in_workers(
    work: Callable[[T], R], items: Iterable[T], count: int
) -> Iterator[tuple[T, R | BadFileError]]:
    """A job for each core beats sharing out every small product."""
    threads = torch.get_num_threads()

    def start() -> None:
        torch.get_num_threads()  # or the thread's first product would reset the count
        torch.set_num_threads(max(1, threads // count))

    try:
        yield from attempt_each(work, items, count, start)
    finally:
        torch.set_num_threads(threads)


def interleave(jobs: Sequence[Iterator[object]], count: int) -> Iterator[object]:
    """Run long jobs on the workers, a few steps at a time, and pass on their steps.

    Only those that are running hold memory. If one fails, or on Ctrl-C, all stop within a turn.
    """
    if count == 1:  # a new thread would build its kernels again
        yield from chain(*jobs)
        return
    waiting = deque(jobs)

    def turns() -> Iterator[Iterator[object]]:
        while waiting:
            yield waiting.popleft()

    while waiting:
        for job, steps in in_workers(lambda job: list(islice(job, STEPS_A_TURN)), turns(), count):
            if isinstance(steps, BadFileError):
                raise steps
            if len(steps) == STEPS_A_TURN:
                waiting.appendleft(job)
            yield from steps
