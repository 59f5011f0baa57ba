"""Eq. 14 and the two losses that the paper compares it with: on frames, tokens or pixels."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from cropscout.model.mvvt import Logits
from cropscout.model.targets import ANOMALOUS, MIN_COVER, NORMAL, SOME_CLASS, UNSCORED, is_anomalous
from cropscout.model.training.batches import Batch

Loss = Literal["eq14", "cross-entropy", "mse"]
TOP_TOKENS = 3
POOLED_WEIGHT, PEAK_WEIGHT, CLASS_WEIGHT = 0.5, 0.5, 0.3
_FAR_BELOW = -20.0


def pool(logits: Tensor) -> Tensor:
    """Score (..., row, column) by the mean of its highest tokens."""
    return logits.flatten(-2).topk(TOP_TOKENS).values.mean(dim=-1)


def model_loss(logits: Logits, batch: Batch, kind: Loss) -> Tensor:
    """Eq. 14 has a term for each view; we add one for their sum, which is the output in use.

    The other two kinds have only that term.
    """
    readings = slice(None if kind == "eq14" else 1)
    cost = _squared_error if kind == "mse" else functional.softplus
    if logits.frames is not None:
        wrongness = torch.where(batch.anomalous, -1, 1) * logits.frames[readings, :, 0]
        return cost(wrongness).mean(dim=1).sum()
    if logits.cells.shape[-1] == batch.targets.shape[-1]:
        return _token_loss(logits.cells[readings, :, 0], batch.targets, cost)
    return torch.stack(
        [
            pixel_loss(own, batch.labels, cost) + PEAK_WEIGHT * _peak_loss(own, batch.labels, cost)
            for own in logits.cells[readings]
        ]
    ).sum()


def pixel_loss(
    logits: Tensor, labels: Tensor, cost: Callable[[Tensor], Tensor] = functional.softplus
) -> Tensor:
    """Of (crop, output, y, x), against label maps that have several pixels in each cell."""
    anomaly, normal = logits[:, 0], _shares(labels == 0, logits)
    drawn = _shares((labels > 0) & (labels < SOME_CLASS), logits)
    known = drawn + normal
    loss = (cost(-anomaly) * drawn + cost(anomaly) * normal).sum() / known.sum().clamp(min=1)
    heat = anomaly.sigmoid()
    dice = (2 * (heat * drawn).sum() + 1) / ((heat * known + drawn).sum() + 1)
    loss = loss + (1 - dice)

    if classes := logits.shape[1] - 1:
        numbers = torch.arange(1, classes + 1, device=labels.device).view(-1, 1, 1)
        wanted = _shares(labels[:, None] == numbers, logits)
        weights = wanted / wanted.sum(dim=(2, 3), keepdim=True).clamp(min=1).sqrt()
        loss = loss - CLASS_WEIGHT * _mean(logits[:, 1:].log_softmax(dim=1), weights)
    return loss


def _peak_loss(logits: Tensor, labels: Tensor, cost: Callable[[Tensor], Tensor]) -> Tensor:
    """The pixel loss goes by area, but one small plant decides a frame's verdict."""
    anomaly, marked = logits[:, 0], _shares(is_anomalous(labels), logits)
    holds_anomaly = (marked >= MIN_COVER).flatten(1).any(dim=1)
    clean = marked.flatten(1).sum(dim=1) == 0
    found = anomaly.masked_fill(marked < MIN_COVER, _FAR_BELOW).flatten(1).amax(dim=1)
    alarm = pool(anomaly.masked_fill(_shares(labels == 0, logits) < 1, _FAR_BELOW))
    return (cost(-found) * holds_anomaly + cost(alarm) * clean).mean()


def _shares(pixels: Tensor, cells: Tensor) -> Tensor:
    return functional.avg_pool2d(pixels.float(), pixels.shape[-1] // cells.shape[-1])


def _token_loss(logits: Tensor, targets: Tensor, cost: Callable[[Tensor], Tensor]) -> Tensor:
    anomalous, normal = targets == ANOMALOUS, targets == NORMAL
    counts = anomalous.sum(dim=(1, 2), keepdim=True)
    # Each class is averaged alone, and a large anomaly must not drown the small ones.
    tokens = _mean(cost(-logits), anomalous / counts.clamp(min=1).sqrt()) + _mean(
        cost(logits), normal
    )

    # The pooled term bears on what a frame is scored by: its highest tokens.
    holds_anomaly = counts.flatten() > 0
    clean = (normal.sum(dim=(1, 2)) >= TOP_TOKENS) & ~holds_anomaly
    scores = pool(logits.masked_fill(targets == UNSCORED, _FAR_BELOW))
    return tokens + POOLED_WEIGHT * (
        _mean(cost(-scores), holds_anomaly) + _mean(cost(scores), clean)
    )


def _squared_error(wrongness: Tensor) -> Tensor:
    return wrongness.sigmoid().square()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """Summed over the readings, which `weights` has no axis for."""
    return (values * weights).sum() / weights.sum().clamp(min=1)
