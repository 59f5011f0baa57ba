"""A backbone and an MVVT, which together give a frame its heat map and its score."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.backbone.embedding import Backbone, Tokens
from cropscout.model.mvvt import MVVT
from cropscout.model.tiling import SECTION, Box, cut, stitch

SCORE_DIGITS = 6
Heat = NDArray[np.float32]  # (row, column), from 0 to 1. Its highest value is the frame's score


class Detector(nn.Module):
    def __init__(self, backbone: Backbone, mvvt: MVVT) -> None:
        super().__init__()
        self.backbone = backbone
        self.mvvt = mvvt.eval().to(backbone.device.place)

    def forward(self, *views: Tensor) -> Tensor:
        """From a resized frame's (y, x, RGB), and any second view at half that size, to heat."""
        patch = self.backbone.patch
        rows, columns = (int(side) // patch for side in views[0].shape[:2])
        boxes = cut(rows, columns, SECTION)
        sections = [
            [view[box.slices(patch / shrink)] for shrink, view in enumerate(views, 1)]
            for box in boxes
        ]
        return self.joined(boxes, [self._logits(*tokens) for tokens in self.backbone(sections)])

    @torch.inference_mode()
    def logits(self, tokens: Tokens) -> NDArray[np.float32]:
        """One section's (row, column) logits."""
        place = self.backbone.device.place
        views = (torch.tensor(view, device=place).float() for view in tokens)
        return self._logits(*views).cpu().numpy()

    def heat(self, boxes: Sequence[Box], sections: Iterable[Tokens]) -> Heat:
        return self.joined(boxes, [torch.tensor(self.logits(each)) for each in sections]).numpy()

    def joined(self, boxes: Sequence[Box], logits: Sequence[Tensor]) -> Tensor:
        """Smoothing comes after the stitching, so that it reaches across every border."""
        whole = stitch(boxes, logits)
        return (whole if self.mvvt.architecture.class_token else smoothed(whole)).sigmoid()

    def _logits(self, fine: Tensor, coarse: Tensor) -> Tensor:
        tokens, frames = self.mvvt(fine[None], coarse[None])
        grid = tokens[0, 0, :, :, 0]
        return grid if frames is None else grid - grid.max() + frames[0, 0, 0]


def score_of(heat: Heat) -> float:
    """Rounded here, so that the figure in a file is the one that met the threshold."""
    return round(float(heat.max()), SCORE_DIGITS)


def smoothed(grid: Tensor) -> Tensor:
    """A binomial blur over 3 by 3 tokens: a lone high token is seldom an anomaly."""
    padded = functional.pad(grid[None, None], (1, 1, 1, 1), mode="replicate")
    return functional.avg_pool2d(functional.avg_pool2d(padded, 2, 1), 2, 1)[0, 0]
