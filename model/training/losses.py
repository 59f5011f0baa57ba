"""Eq. 14, and the two losses that the paper compares it with."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from cropscout.model.mvvt import Logits
from cropscout.model.targets import ANOMALOUS, NORMAL, UNSCORED

Loss = Literal["eq14", "cross-entropy", "mse"]
TOP_TOKENS = 3
POOLED_WEIGHT = 0.5
_FAR_BELOW = -20.0


def pool(logits: Tensor) -> Tensor:
    """Score (..., row, column) by the mean of its highest tokens."""
    return logits.flatten(-2).topk(TOP_TOKENS).values.mean(dim=-1)


def model_loss(logits: Logits, targets: Tensor, anomalous: Tensor, kind: Loss) -> Tensor:
    """Eq. 14 has a term for each view; we add one for their sum, which is the output in use.

    The other two kinds have only that term. `targets` are (batch, row, column).
    """
    readings = slice(None if kind == "eq14" else 1)
    cost = _squared_error if kind == "mse" else functional.softplus
    if logits.frames is not None:
        wrongness = torch.where(anomalous, -1, 1) * logits.frames[readings, :, 0]
        return cost(wrongness).mean(dim=1).sum()
    return _token_loss(logits.tokens[readings, ..., 0], targets, cost)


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
