"""What a job will cost, from timing a little of it on this machine."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cropscout.model.backbone.embedding import Backbone, Tokens
from cropscout.model.mvvt import MVVT
from cropscout.model.tiling import TILE, Box
from cropscout.model.training.batches import Section, TrainingFrame
from cropscout.model.training.trainer import BATCH, CROP_SIDE, Recipe, fit
from cropscout.pipelines.features.threads import in_workers, worker_count
from cropscout.pipelines.options.model import MODEL_OPTIONS, FitOptions
from cropscout.pipelines.training.plan import Plan

_STEPS = 3


@dataclass(frozen=True)
class Estimate:
    """What is about to be done. `unregistered` are frames whose two views did not match."""

    device: str
    processes: int
    scale: float | None
    frames: int
    frames_in_bank: int
    cache_gb: float
    members: int
    members_done: int
    steps: int
    seconds: float
    unregistered: list[str]
    source_has_changed: bool
    in_force: list[str]


def estimate(plan: Plan, options: FitOptions) -> Estimate:
    dataset, embedder, bank = plan.dataset, plan.embedder, plan.bank
    waiting = plan.untrained(plan.members)
    work = [(plan.trials[id.trial].recipe, plan.members[id].steps) for id in waiting]
    scored_tokens = sum(
        len(models) * math.prod(embedder.grid(dataset.examples[index].frame))
        for index, models in plan.scored_by.items()
    )
    seconds = _seconds(embedder.backbone, bank.lacking(), work, scored_tokens)
    return Estimate(
        device=str(embedder.backbone.device),
        processes=plan.processes.size,
        scale=embedder.sizing.scale,
        frames=len(bank.requests),
        frames_in_bank=len(bank.sections),
        cache_gb=sum(map(bank.cache.size, bank.cache.reserved.values())) / 1e9,
        members=len(plan.members),
        members_done=len(plan.members) - len(waiting),
        steps=plan.steps,
        seconds=seconds / plan.processes.size,
        unregistered=[each.frame.file_name for each in dataset.examples if each.frame.unregistered],
        source_has_changed=dataset.workspace.source_has_changed(),
        in_force=options.as_typed(MODEL_OPTIONS),
    )


def _seconds(
    backbone: Backbone,
    lacking: Sequence[Box],
    members: Sequence[tuple[Recipe, int]],
    scored_tokens: int,
) -> float:
    """Seconds to embed these sections, train these members for their steps, and score."""
    seconds, count = 0.0, worker_count(backbone.device)
    if lacking:
        box = lacking[len(lacking) // 2]
        pixels = np.zeros((box.rows * backbone.patch, box.columns * backbone.patch, 3), np.uint8)
        sections = sum(each.rows * each.columns for each in lacking) / (box.rows * box.columns)
        seconds += sections * _seconds_each(lambda: backbone.embed([[pixels]]), count)
    if members:
        tokens = Tokens(
            *(np.zeros((side, side, backbone.width), np.float16) for side in (TILE, TILE // 2))
        )
        frame = TrainingFrame(
            [[Section(lambda: tokens, np.zeros((TILE, TILE), np.int8))]], 1, False
        )

        def train() -> None:
            mvvt = MVVT(backbone.width, members[0][0].architecture).to(backbone.device.place)
            deque(fit(mvvt, [frame], [], _STEPS, 0, backbone.device), maxlen=0)

        # Scoring a token takes about a third as long as training on it.
        steps = sum(steps for _, steps in members) + scored_tokens / (3 * BATCH * CROP_SIDE**2)
        seconds += (
            steps * _seconds_each(train, worker_count(backbone.device, len(members))) / _STEPS
        )
    return seconds


def _seconds_each(work: Callable[[], object], count: int) -> float:
    """With every worker busy, and after a first round that warms them."""

    def timed(_: int) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    times = [
        each for _, each in in_workers(timed, range(2 * count), count) if isinstance(each, float)
    ]
    return min(times) / count
