"""What a job will cost, from timing a little of it on this machine."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from model.batches import Section, TrainingFrame
from model.mvvt import MVVT
from model.tiling import TILE, Box
from model.trainer import BATCH, CROP_SIDE, Recipe, fit
from model.trunk import Tokens, Trunk
from pipelines.team import in_lanes, lanes

_STEPS = 3


@dataclass(frozen=True)
class Plan:
    """What is about to be done. `unregistered` are frames whose two views did not match."""

    device: str
    processes: int
    scale: float | None
    frames: int
    frames_in_bank: int
    sections_to_embed: int
    cache_gb: float
    members: int
    members_done: int
    steps: int
    seconds: float
    by_region: bool
    unregistered: list[str]
    source_has_changed: bool


def estimate(
    trunk: Trunk, lacking: Sequence[Box], members: Sequence[tuple[Recipe, int]], scored_tokens: int
) -> float:
    """Seconds to embed these sections, train these members for their steps, and score."""
    seconds, count = 0.0, lanes(trunk.device)
    if lacking:
        box = lacking[len(lacking) // 2]
        pixels = np.zeros((box.rows * trunk.patch, box.columns * trunk.patch, 3), np.uint8)
        sections = sum(each.rows * each.columns for each in lacking) / (box.rows * box.columns)
        seconds += sections * _seconds_each(lambda: trunk.embed([[pixels]]), count)
    if members:
        tokens = Tokens(
            *(np.zeros((side, side, trunk.width), np.float16) for side in (TILE, TILE // 2))
        )
        frame = TrainingFrame(
            [[Section(lambda: tokens, np.zeros((TILE, TILE), np.int8))]], 1, False
        )

        def train() -> None:
            mvvt = MVVT(trunk.width, members[0][0].architecture).to(trunk.device.place)
            deque(fit(mvvt, [frame], [], _STEPS, 0, trunk.device), maxlen=0)

        # Scoring a token takes about a third as long as training on it.
        steps = sum(steps for _, steps in members) + scored_tokens / (3 * BATCH * CROP_SIDE**2)
        seconds += steps * _seconds_each(train, lanes(trunk.device, len(members))) / _STEPS
    return seconds


def _seconds_each(work: Callable[[], object], count: int) -> float:
    """With every lane busy, and after a first round that warms them."""

    def timed(_: int) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    times = [
        each for _, each in in_lanes(timed, range(2 * count), count) if isinstance(each, float)
    ]
    return min(times) / count
