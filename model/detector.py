"""A trunk and an MVVT, which together score frames."""

from collections.abc import Iterable

import torch
from torch import nn

from model.losses import pool
from model.mvvt import MVVT, Architecture
from model.trunk import Tokens, Trunk

SCORE_DIGITS = 6


class Detector(nn.Module):
    def __init__(self, trunk: Trunk, architecture: Architecture) -> None:
        super().__init__()
        self.trunk = trunk
        self.mvvt = MVVT(trunk.width, architecture).eval().to(trunk.device.kind)

    @torch.inference_mode()
    def score(self, sections: Iterable[Tokens]) -> float:
        """From 0 to 1: the score of the frame's most anomalous section.

        It is rounded here, so that the figure in a file is the one that met the threshold.
        """
        highest = -torch.inf
        for tokens in sections:
            views = (
                torch.tensor(view, device=self.trunk.device.kind)[None].float() for view in tokens
            )
            summed, _ = self.mvvt(*views)
            highest = max(highest, pool(summed).item())
        return round(torch.tensor(highest, dtype=torch.float64).sigmoid().item(), SCORE_DIGITS)
