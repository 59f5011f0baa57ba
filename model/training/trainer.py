"""Fits the MVVT to a bank of embedded sections."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.optim import lr_scheduler

from cropscout.model.device import Device
from cropscout.model.metrics import auroc
from cropscout.model.mvvt import MVVT, Architecture
from cropscout.model.targets import ANOMALOUS, UNSCORED
from cropscout.model.tiling import TILE
from cropscout.model.training.batches import Batch, Sampler, TrainingFrame, token_batch
from cropscout.model.training.descent import Arrays, Step, batches_of, descend, on_device, one_cycle
from cropscout.model.training.losses import Loss, model_loss
from cropscout.model.training.pseudo_labels import pseudo_label

BATCH, CROP_SIDE = 32, 8
MIN_STEPS, MAX_STEPS, DRAWS = 400, 4000, 48
LEARNING_RATE, CHANNEL_DROPOUT = 2e-3, 0.2
SHIFT, MOST_MEANS = 0.5, 200
PAPER_BATCH, PAPER_RATE, PAPER_REDUCTION, PAPER_L2 = 16, 0.002, 0.2, 1e-4
CHECKS, CHECK_BATCHES = 8, 4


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

    def crops(sampler: Sampler, random: np.random.Generator) -> Arrays:
        draws = sampler.draws(PAPER_BATCH, random, 0) if paper else sampler.draws(BATCH, random)
        return token_batch(list(draws), TILE if paper else CROP_SIDE, random)

    sampler, means = Sampler(frames), _mean_tokens([each for each in frames if each.copies])

    def batch_of(random: np.random.Generator) -> Arrays:
        arrays = crops(sampler, random)
        return [*_variation(means, len(arrays[0]), 0 if paper else 1, random), *arrays]

    def loss_of(shifts: Tensor, gains: Tensor, *tensors: Tensor) -> Tensor:
        batch = Batch(*tensors)
        views = ((batch[at] + shifts[at]) * gains[at] for at in range(2))
        with device.autocast(training=True):
            logits = mvvt(*views)
        return model_loss(logits, batch, loss)

    checks = [
        Batch(*on_device(each, device))
        for each in batches_of(
            partial(crops, Sampler(held)), CHECK_BATCHES if held else 0, seed, device
        )
    ]
    optimizer, schedule = (
        paper_optimizer(mvvt) if paper else one_cycle({LEARNING_RATE: mvvt.parameters()}, steps)
    )
    batches = batches_of(batch_of, steps, seed, device)
    for step, value in enumerate(descend(mvvt, optimizer, loss_of, batches, device), 1):
        due = step * CHECKS // steps > (step - 1) * CHECKS // steps
        found = _check(mvvt, checks) if due and checks else None
        if not isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
            schedule.step()
        elif found is not None:
            schedule.step(1 - found)
        yield Step(value, found)


def paper_optimizer(mvvt: MVVT) -> tuple[torch.optim.Optimizer, lr_scheduler.ReduceLROnPlateau]:
    optimizer = torch.optim.RMSprop(mvvt.parameters(), PAPER_RATE, weight_decay=PAPER_L2)
    return optimizer, lr_scheduler.ReduceLROnPlateau(optimizer, factor=PAPER_REDUCTION, patience=1)


def _mean_tokens(frames: Sequence[TrainingFrame]) -> NDArray[np.float32]:
    """(view, frame, channel), for some of the frames."""
    some = [frame.sections[0].tokens() for frame in frames[:: -(-len(frames) // MOST_MEANS)]]
    means = [[view[::3, ::3].mean(axis=(0, 1), dtype=np.float32) for view in own] for own in some]
    return np.stack(means, axis=1)


def _variation(
    means: NDArray[np.float32], crops: int, strength: float, random: np.random.Generator
) -> Arrays:
    """Shifts and gains, as (view, crop, 1, 1, channel).

    A shift is part of the step from one frame's mean token to another's: light, soil and growth
    move all of a frame's tokens alike. A channel is dropped over a whole crop, or neighbours would
    fill it in.
    """
    start, end = random.integers(means.shape[1], size=(2, crops, 1, 1))
    shifts = strength * SHIFT * (means[:, end] - means[:, start])
    kept = 1 - strength * CHANNEL_DROPOUT
    return shifts, np.where(random.random(shifts.shape) < kept, np.float32(1 / kept), 0)


@torch.no_grad()
def _check(mvvt: MVVT, batches: Sequence[Batch]) -> float | None:
    truth, scores = [], []
    for batch in batches:
        cells, frames = mvvt.eval()(batch.fine.float(), batch.coarse.float())
        tokens = functional.max_pool2d(cells[0, :, 0], mvvt.architecture.cells)
        scored = batch.targets != UNSCORED
        truth.append(batch.targets[scored] == ANOMALOUS if frames is None else batch.anomalous)
        scores.append(tokens[scored] if frames is None else frames[0, :, 0])
    return auroc(torch.cat(truth).cpu(), torch.cat(scores).cpu())
