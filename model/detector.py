"""The two views of a frame, and their sum: its heat, its classes and its score."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.backbone.embedding import Backbone, Tokens
from cropscout.model.classifier import FrameClassifier
from cropscout.model.mvvt import MVVT
from cropscout.model.pixel_view import PixelView
from cropscout.model.tiling import SECTION, Box, cut, stitch

SCORE_DIGITS = 6

Probabilities = NDArray[np.float32]


class Heat(NamedTuple):
    """Each array covers the whole frame. Without a choice of class, `classes` is all ones."""

    tokens: Probabilities  # (row, column), smoothed: the verdict goes by these
    cells: Probabilities  # (y, x): the outlines go by these
    classes: Probabilities  # (class, y, x): each one's share of a cell's probability

    @property
    def score(self) -> float:
        """Rounded here, so that the figure in a file is the one that met the threshold."""
        return round(float(self.tokens.max()), SCORE_DIGITS)


class Detector(nn.Module):
    """A frame's `logits` are a list of (output, y, x): the tokens', and then any pixel view's."""

    def __init__(
        self,
        backbone: Backbone,
        mvvt: MVVT,
        pixel_view: PixelView | FrameClassifier | None = None,
        pixel_weight: float = 0.0,
    ) -> None:
        super().__init__()
        place = backbone.device.place
        self.backbone, self.pixel_weight = backbone, pixel_weight
        self.mvvt = mvvt.eval().to(place)
        self.pixel_view = pixel_view and pixel_view.eval().to(place)

    def forward(self, *views: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From a resized frame's (y, x, RGB), and any second view at half that size, to heat."""
        patch = self.backbone.patch
        rows, columns = (int(side) // patch for side in views[0].shape[:2])
        boxes = cut(rows, columns, SECTION)
        sections = [
            [view[box.slices(patch / shrink)] for shrink, view in enumerate(views, 1)]
            for box in boxes
        ]
        logits = [stitched(boxes, [self._logits(*tokens) for tokens in self.backbone(sections)])]
        return self._summed(logits + ([self.pixel_view.whole(views[0])] if self.pixel_view else []))

    def detect(self, views: Sequence[NDArray[np.uint8]], sections: Iterable[Tokens]) -> Heat:
        """From a resized frame, and the tokens of its sections."""
        rows, columns = (side // self.backbone.patch for side in views[0].shape[:2])
        parts = [torch.from_numpy(self.section_logits(each)) for each in sections]
        tokens = stitched(cut(rows, columns, SECTION), parts).numpy()
        return self.heat([tokens, *self.pixel_logits(views)])

    @torch.inference_mode()
    def section_logits(self, tokens: Tokens) -> NDArray[np.float32]:
        """One section's (y, x, output)."""
        place = self.backbone.device.place
        views = (torch.tensor(view, device=place).float() for view in tokens)
        return self._logits(*views).cpu().numpy()

    @torch.inference_mode()
    def pixel_logits(self, views: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float16]]:
        """Empty without a pixel view. Training stores these for every frame that it scores."""
        if not self.pixel_view:
            return []
        device = self.backbone.device
        with device.autocast():
            logits = self.pixel_view.whole(torch.tensor(views[0], device=device.place))
        return [logits.half().cpu().numpy()]

    @torch.inference_mode()
    def heat(self, logits: Sequence[NDArray[np.floating]]) -> Heat:
        parts = self._summed([torch.tensor(each, dtype=torch.float32) for each in logits])
        return Heat(*(each.numpy() for each in parts))

    def _summed(self, logits: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 13, with a weight. Smoothing comes after the stitching, to reach across borders."""
        architecture, summed = self.mvvt.architecture, logits[0]
        grid = [int(side) // architecture.cells for side in summed.shape[1:]]
        if architecture.cells == 1 and not architecture.class_token:
            summed = smoothed(summed[0])[None]
        if self.pixel_view:
            finer = summed if isinstance(self.pixel_view, FrameClassifier) else logits[1]
            summed = resized(summed, finer.shape[1:]).lerp(logits[1], self.pixel_weight)
        tokens = summed[0] if architecture.cells == 1 else _token_peaks(summed[0], grid)
        classes = summed[1:] if len(summed) > 1 else summed
        return tokens.sigmoid(), summed[0].sigmoid(), classes.softmax(dim=0)

    def _logits(self, fine: Tensor, coarse: Tensor) -> Tensor:
        cells, frames = self.mvvt(fine[None], coarse[None])
        grid = cells[0, 0].permute(1, 2, 0)
        return grid if frames is None else grid - grid.max() + frames[0, 0, 0]


def stitched(boxes: Sequence[Box], sections: Sequence[Tensor]) -> Tensor:
    """Each section's (y, x, output) to the frame's (output, y, x)."""
    return stitch(boxes, sections).permute(2, 0, 1)


def resized(logits: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(logits[None], [int(side) for side in size], mode="bilinear")[0]


def smoothed(grid: Tensor) -> Tensor:
    """A binomial blur over 3 by 3 places: a lone high one is seldom an anomaly."""
    padded = functional.pad(grid[None, None], (1, 1, 1, 1), mode="replicate")
    return functional.avg_pool2d(functional.avg_pool2d(padded, 2, 1), 2, 1)[0, 0]


def _token_peaks(cells: Tensor, grid: Sequence[int]) -> Tensor:
    """The highest smoothed logit in each token."""
    across = -(-int(cells.shape[0]) // grid[0])
    even = resized(smoothed(smoothed(cells))[None], [across * side for side in grid])
    return functional.max_pool2d(even[None], across)[0, 0]
