"""The processes that torchrun starts. They share one file system."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from torch import distributed

from cropscout.curation.common.files import sole_use

T = TypeVar("T")


class ProcessGroup:
    """Without torchrun, a group of one. Only small messages pass, so gloo serves GPUs too."""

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

    def gather(self, own: Sequence[T]) -> list[T]:
        """Everyone's items, for everyone."""
        parts: list[Any] = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(parts, own)
        return [item for part in parts for item in part]

    def sole_use(self, folder: Path) -> AbstractContextManager[None]:
        return sole_use(folder) if self.leads else nullcontext()
