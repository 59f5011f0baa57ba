"""Fits one MVVT to a bank of embedded sections, and stops when held-out frames stop gaining."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.optim import lr_scheduler
from torch.optim.swa_utils import AveragedModel

from cropscout.model.device import Device
from cropscout.model.metrics import auroc
from cropscout.model.mvvt import MVVT, Architecture
from cropscout.model.targets import ANOMALOUS, UNSCORED
from cropscout.model.tiling import TILE
from cropscout.model.training.batches import Batch, TrainingFrame, draw_batch
from cropscout.model.training.losses import Loss, model_loss
from cropscout.model.training.pseudo_labels import pseudo_label

BATCH, CROP_SIDE = 32, 8
MIN_STEPS, MAX_STEPS = 200, 2000
LEARNING_RATE, WEIGHT_DECAY, CHANNEL_DROPOUT = 1e-3, 0.05, 0.1
PAPER_BATCH, PAPER_RATE, PAPER_REDUCTION, PAPER_L2 = 16, 0.002, 0.2, 1e-4
CHECKS, CHECK_BATCHES = 8, 4
# Early stopping: a check is worse at this many times the best error, and so many in a row end it.
TOLERANCE, PATIENCE = 1.2, 3


@dataclass(frozen=True)
class Recipe:
    """`members` are trained apart, from one start, and averaged. `steps` are for each."""

    architecture: Architecture = Architecture()  # noqa: RUF009 (it is frozen)
    loss: Loss = "eq14"
    members: int = 5
    steps: int | None = None

    def steps_for(self, copies: int) -> int:
        """About sixteen draws of each copy, within limits."""
        batch = PAPER_BATCH if self.architecture.class_token else BATCH
        return self.steps or min(MAX_STEPS * BATCH // batch, max(MIN_STEPS, 16 * copies // batch))


class Step(NamedTuple):
    loss: float
    held_out_auroc: float | None = None


def fit(
    mvvt: MVVT,
    frames: Sequence[TrainingFrame],
    held: Sequence[TrainingFrame],
    steps: int,
    seed: int | Sequence[int],
    device: Device,
    loss: Loss = "eq14",
) -> Iterator[Step]:
    """Train in place. The weights that remain are those of the last check that was not worse."""
    random, paper = np.random.default_rng(seed), mvvt.architecture.class_token
    if not paper and any(frame.weakly_labelled for frame in [*frames, *held]):
        frames, held = pseudo_label(frames, held, random, device)
    size = (PAPER_BATCH, TILE) if paper else (BATCH, CROP_SIDE)
    checks = [draw_batch(held, *size, random, device.place) for _ in range(CHECK_BATCHES) if held]
    optimizer, schedule = paper_optimizer(mvvt) if paper else _optimizer(mvvt, steps)
    best, worse_checks, kept = 1.0, 0, None
    for step in range(1, steps + 1):
        batch = draw_batch(frames, *size, random, device.place)
        views = (each if paper else _drop_channels(each, random) for each in batch[:2])
        with device.autocast(training=True):
            logits = mvvt.train()(*views)
        value = model_loss(logits, batch.targets, batch.anomalous, loss)
        descend(mvvt, optimizer, value)
        if not paper:
            schedule.step()

        due = step * CHECKS // steps > (step - 1) * CHECKS // steps
        found = _check(mvvt, checks) if due and checks else None
        yield Step(value.item(), found)
        if found is None:
            continue
        if isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
            schedule.step(1 - found)
        if 1 - found <= TOLERANCE * best + 0.005 or step <= steps // 3:
            best, worse_checks, kept = min(best, 1 - found), 0, copy.deepcopy(mvvt.state_dict())
        elif (worse_checks := worse_checks + 1) == PATIENCE:
            break
    if kept:
        mvvt.load_state_dict(kept)
    mvvt.eval()


def average(members: Sequence[MVVT]) -> MVVT:
    """Members with one start stay close, so their mean weights do as well as their mean scores."""
    mean = AveragedModel(members[0])
    for member in members:
        mean.update_parameters(member)
    return cast(MVVT, mean.module)


def descend(mvvt: MVVT, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(mvvt.parameters(), 1.0, foreach=loss.device.type != "mps")
    optimizer.step()


def paper_optimizer(mvvt: MVVT) -> tuple[torch.optim.Optimizer, lr_scheduler.ReduceLROnPlateau]:
    optimizer = torch.optim.RMSprop(mvvt.parameters(), PAPER_RATE, weight_decay=PAPER_L2)
    return optimizer, lr_scheduler.ReduceLROnPlateau(optimizer, factor=PAPER_REDUCTION, patience=1)


def _optimizer(mvvt: MVVT, steps: int) -> tuple[torch.optim.Optimizer, lr_scheduler.LRScheduler]:
    optimizer = torch.optim.AdamW(mvvt.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    return optimizer, lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, steps + 11, pct_start=0.1, cycle_momentum=False
    )


def _drop_channels(tokens: Tensor, random: np.random.Generator) -> Tensor:
    """Drop the same channels over a whole crop, or neighbours would fill them in."""
    keep = random.random((len(tokens), 1, 1, tokens.shape[3])) >= CHANNEL_DROPOUT
    return tokens.mul_(torch.from_numpy(keep).to(tokens) / (1 - CHANNEL_DROPOUT))


@torch.no_grad()
def _check(mvvt: MVVT, batches: Sequence[Batch]) -> float | None:
    truth, scores = [], []
    for batch in batches:
        tokens, frames = mvvt.eval()(batch.fine, batch.coarse)
        scored = batch.targets != UNSCORED
        truth.append(batch.targets[scored] == ANOMALOUS if frames is None else batch.anomalous)
        scores.append(tokens[0, ..., 0][scored] if frames is None else frames[0, :, 0])
    return auroc(torch.cat(truth).cpu(), torch.cat(scores).cpu())
