"""The view that reads pixels: a convolutional embedding (Eq. 1), and a light decoder."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.pretrained import register_statistics, timm_network
from cropscout.model.targets import RARE

_FINEST_STRIDE = 4
TILE_SIDE, MARGIN = 1024, 64  # a margin is read and thrown away, so that tiles leave no seam
_COARSEST_STRIDE = 32


@dataclass(frozen=True)
class PixelArchitecture:
    """The first `stages` of a timm network, from stride 4 on. A cell is `stride` pixels wide."""

    network: str
    outputs: int = 1
    stride: int = 4
    stages: int = 3
    width: int = 32


class PixelView(nn.Module):
    """A feature pyramid. `weights` is a file, or whether to download them."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: PixelArchitecture, weights: str | bool) -> None:
        super().__init__()
        self.architecture, width = architecture, architecture.width
        self.encoder = timm_network(
            architecture.network,
            weights,
            features_only=True,
            out_indices=range(-4, architecture.stages - 4),
        )
        stages = self.encoder.feature_info
        if stages.reduction() != [
            _FINEST_STRIDE * 2**stage for stage in range(architecture.stages)
        ]:
            raise ValueError(f"its stages have the strides {stages.reduction()}")
        self.laterals = nn.ModuleList(nn.Conv2d(count, width, 1) for count in stages.channels())
        self.smoothing = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)
        )
        self._cells = _FINEST_STRIDE // architecture.stride
        self.head = nn.Conv2d(width, architecture.outputs * self._cells**2, 1)
        self.head.state_dict()["bias"][: self._cells**2] = RARE
        register_statistics(self, self.encoder)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        """(picture, RGB, y, x), with sides a multiple of 32, to (picture, output, y, x)."""
        pixels = ((pixels - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        stages = zip(self.laterals, self.encoder(pixels), strict=True)
        *finer, features = (lateral(stage) for lateral, stage in stages)
        for level in reversed(finer):
            features = level + functional.interpolate(features, scale_factor=2, mode="bilinear")
        return functional.pixel_shuffle(self.head(self.smoothing(features)).float(), self._cells)

    def whole(self, pixels: Tensor) -> Tensor:
        """A resized frame's (y, x, RGB) to (output, y, x), tile by tile."""
        rows, columns = (self._spans(int(side)) for side in pixels.shape[:2])
        lines = [[self._tile(pixels, row, column) for column in columns] for row in rows]
        return torch.cat([torch.cat(line, dim=2) for line in lines], dim=1)

    def _spans(self, length: int) -> list[range]:
        """Tiles start on the coarsest stage's grid, so a pixel is read alike in any of them."""
        count = math.ceil(length / TILE_SIDE)
        step = _COARSEST_STRIDE * math.ceil(length / count / _COARSEST_STRIDE)
        return [range(start, min(start + step, length)) for start in range(0, length, step)]

    def _tile(self, pixels: Tensor, rows: range, columns: range) -> Tensor:
        stride = self.architecture.stride
        top, left = (max(0, span.start - MARGIN) for span in (rows, columns))
        tile = pixels[top : rows.stop + MARGIN, left : columns.stop + MARGIN]
        tile = tile[None].permute(0, 3, 1, 2).float()
        below, beside = (-int(side) % _COARSEST_STRIDE for side in tile.shape[2:])
        logits = self(functional.pad(tile, (0, beside, 0, below), mode="reflect"))[0]
        own_rows, own_columns = (
            slice((span.start - start) // stride, (span.stop - start) // stride)
            for span, start in ((rows, top), (columns, left))
        )
        return logits[:, own_rows, own_columns]
