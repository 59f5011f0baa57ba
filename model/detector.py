"""A trunk and an MVVT, which together score frames."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from model.losses import pool
from model.mvvt import MVVT, Architecture
from model.trunk import Tokens, Trunk

SCORE_DIGITS = 6


class Detector(nn.Module):
    def __init__(self, trunk: Trunk, architecture: Architecture) -> None:
        super().__init__()
        self.trunk = trunk
        self.mvvt = MVVT(trunk.width, architecture).eval().to(trunk.device.kind)

    def score(self, sections: Iterable[Tokens]) -> float:
        """From 0 to 1: the score of the frame's most anomalous section.

        It is rounded here, so that the figure in a file is the one that met the threshold.
        """
        highest = torch.stack([pool(token_logits(self.mvvt, each)) for each in sections]).max()
        return round(highest.double().sigmoid().item(), SCORE_DIGITS)


@torch.inference_mode()
def token_logits(mvvt: MVVT, tokens: Tokens) -> Tensor:
    """One section's (row, column) logits, on the CPU."""
    device = next(mvvt.parameters()).device
    summed, _ = mvvt(*(torch.tensor(view, device=device)[None].float() for view in tokens))
    return summed[0].cpu()
