"""Fits the MVVT to a bank of embedded sections."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import lr_scheduler

from cropscout.model.device import Device
from cropscout.model.metrics import auroc
from cropscout.model.mvvt import MVVT, Architecture
from cropscout.model.targets import ANOMALOUS, UNSCORED
from cropscout.model.tiling import TILE
from cropscout.model.training.batches import Batch, Sampler, TrainingFrame, token_batch
from cropscout.model.training.losses import Loss, model_loss
from cropscout.model.training.pseudo_labels import pseudo_label

BATCH, CROP_SIDE = 32, 8
MIN_STEPS, MAX_STEPS, DRAWS = 400, 4000, 48
LEARNING_RATE, WEIGHT_DECAY, CHANNEL_DROPOUT = 2e-3, 0.05, 0.1
PAPER_BATCH, PAPER_RATE, PAPER_REDUCTION, PAPER_L2 = 16, 0.002, 0.2, 1e-4
CHECKS, CHECK_BATCHES = 8, 4


class Step(NamedTuple):
    loss: float
    held_out_auroc: float | None = None


def steps_for(architecture: Architecture, copies: int) -> int:
    """About `DRAWS` of each copy, within limits."""
    batch = PAPER_BATCH if architecture.class_token else BATCH
    return min(MAX_STEPS * BATCH // batch, max(MIN_STEPS, DRAWS * copies // batch))


def fit(
    mvvt: MVVT,
    frames: Sequence[TrainingFrame],
    held: Sequence[TrainingFrame],
    steps: int,
    seed: int,
    device: Device,
    loss: Loss = "eq14",
) -> Iterator[Step]:
    """Train in place. The `held` frames give the learning curve, and the paper's plateaus."""
    random, paper = np.random.default_rng(seed), mvvt.architecture.class_token
    if not paper and any(frame.weakly_labelled for frame in [*frames, *held]):
        frames, held = pseudo_label(frames, held, random, device)

    def batches(source: Sequence[TrainingFrame]) -> Iterator[Batch]:
        sampler = Sampler(source, random)
        while True:
            draws = sampler.draws(PAPER_BATCH, 0) if paper else sampler.draws(BATCH)
            yield token_batch(list(draws), TILE if paper else CROP_SIDE, random, device.place)

    checks = list(islice(batches(held), CHECK_BATCHES if held else 0))
    optimizer, schedule = (
        paper_optimizer(mvvt) if paper else one_cycle({LEARNING_RATE: mvvt.parameters()}, steps)
    )
    for step, batch in enumerate(islice(batches(frames), steps), 1):
        views = (each if paper else _drop_channels(each, random) for each in batch[:2])
        with device.autocast(training=True):
            logits = mvvt.train()(*views)
        value = model_loss(logits, batch, loss)
        descend(mvvt, optimizer, value)
        due = step * CHECKS // steps > (step - 1) * CHECKS // steps
        found = _check(mvvt, checks) if due and checks else None
        if not isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
            schedule.step()
        elif found is not None:
            schedule.step(1 - found)
        yield Step(value.item(), found)
    mvvt.eval()


def descend(network: nn.Module, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=loss.device.type != "mps")
    optimizer.step()


def paper_optimizer(mvvt: MVVT) -> tuple[torch.optim.Optimizer, lr_scheduler.ReduceLROnPlateau]:
    optimizer = torch.optim.RMSprop(mvvt.parameters(), PAPER_RATE, weight_decay=PAPER_L2)
    return optimizer, lr_scheduler.ReduceLROnPlateau(optimizer, factor=PAPER_REDUCTION, patience=1)


def one_cycle(
    rates: Mapping[float, Iterable[Tensor]], steps: int
) -> tuple[torch.optim.Optimizer, lr_scheduler.LRScheduler]:
    """`rates` has the parameters for each peak rate."""
    groups = [{"params": list(own)} for own in rates.values()]
    optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    return optimizer, lr_scheduler.OneCycleLR(
        optimizer, list(rates), steps + 11, pct_start=0.1, cycle_momentum=False
    )


def _drop_channels(tokens: Tensor, random: np.random.Generator) -> Tensor:
    """Drop the same channels over a whole crop, or neighbours would fill them in."""
    keep = random.random((len(tokens), 1, 1, tokens.shape[3])) >= CHANNEL_DROPOUT
    return tokens.mul_(torch.from_numpy(keep).to(tokens) / (1 - CHANNEL_DROPOUT))


@torch.no_grad()
def _check(mvvt: MVVT, batches: Sequence[Batch]) -> float | None:
    truth, scores = [], []
    for batch in batches:
        cells, frames = mvvt.eval()(batch.fine, batch.coarse)
        tokens = functional.max_pool2d(cells[0, :, 0], mvvt.architecture.cells)
        scored = batch.targets != UNSCORED
        truth.append(batch.targets[scored] == ANOMALOUS if frames is None else batch.anomalous)
        scores.append(tokens[scored] if frames is None else frames[0, :, 0])
    return auroc(torch.cat(truth).cpu(), torch.cat(scores).cpu())
