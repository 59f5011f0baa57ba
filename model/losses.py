"""Eq. 14, on tokens and on the score that is pooled from them."""

import torch
from torch import Tensor
from torch.nn import functional

from model.targets import ANOMALOUS, NORMAL, UNSCORED

TOP_TOKENS = 3
POOLED_WEIGHT = 0.5
_FAR_BELOW = -20.0


def pool(logits: Tensor) -> Tensor:
    """Score (..., row, column) by the mean of its highest tokens."""
    return logits.flatten(-2).topk(TOP_TOKENS).values.mean(dim=-1)


def view_loss(logits: Tensor, targets: Tensor, flagged: Tensor) -> Tensor:
    """Cross-entropy of one output; `logits` and `targets` are (tile, row, column).

    `flagged` marks the tiles that are taken to hold an anomaly which nobody drew.
    """
    anomalous, normal = targets == ANOMALOUS, targets == NORMAL
    # Each class is averaged alone, since anomalous tokens are so few.
    tokens = _mean(functional.softplus(-logits), anomalous)
    tokens = tokens + _mean(functional.softplus(logits), normal)

    # The pooled term trains what a frame is scored by, and bears on the worst false alarms.
    holds_anomaly = anomalous.flatten(1).any(dim=1) | flagged
    clean = (normal.flatten(1).sum(dim=1) >= TOP_TOKENS) & ~holds_anomaly
    unscored = (targets == UNSCORED) & ~flagged.view(-1, 1, 1)
    scores = pool(logits.masked_fill(unscored, _FAR_BELOW))
    pooled = _mean(functional.softplus(-scores), holds_anomaly)
    pooled = pooled + _mean(functional.softplus(scores), clean)
    return tokens + POOLED_WEIGHT * pooled


def model_loss(summed: Tensor, views: Tensor, targets: Tensor, flagged: Tensor) -> Tensor:
    """Eq. 14, a loss for each view, plus the same for Eq. 13's output, which is the one in use."""
    return torch.stack([view_loss(logits, targets, flagged) for logits in (*views, summed)]).sum()


def _mean(values: Tensor, where: Tensor) -> Tensor:
    return (values * where).sum() / where.sum().clamp(min=1)
