"""The frozen, pre-trained timm network that stands in for the patch embedding of Eq. 1."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.device import Device
from cropscout.model.tiling import TILE, Box, cut, stitch

PATCHES = "patches"  # names no network: the tokens are the pixels, as in the paper
Pictures = Sequence[Tensor]  # a section's (y, x, RGB), and any second camera's at half the size


class Tokens(NamedTuple):
    """The two views of one section, each (row, column, channel). `coarse` has half the rows."""

    fine: NDArray[np.float16]
    coarse: NDArray[np.float16]

    def crop(self, box: Box) -> "Tokens":
        return Tokens(self.fine[box.slices()], self.coarse[box.slices(0.5)])


@dataclass(frozen=True)
class BackboneConfig:
    """`taps` are the depths, as shares, whose tokens are joined."""

    name: str
    taps: tuple[float, ...] = (0.75, 1.0)


class Backbone(nn.Module):
    """As it is, it only cuts pixels into patches. Call `prepare` once the weights are in."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: BackboneConfig, device: Device) -> None:
        super().__init__()
        self.config, self.device = config, replace(device, int8=False)
        self.patch = 14
        self.width = 3 * self.patch**2
        self.identity = PATCHES  # all that the tokens depend on, besides the pixels
        self.register_buffer("mean", torch.full((3,), 128.0))
        self.register_buffer("std", torch.full((3,), 64.0))

    def prepare(self) -> None:
        self.requires_grad_(False).eval().to(self.device.place)

    @torch.inference_mode()
    def embed(self, sections: Sequence[Sequence[NDArray[np.uint8]]]) -> list[Tokens]:
        place = self.device.place
        found = self([[torch.tensor(view, device=place) for view in each] for each in sections])
        return [Tokens(*(view.half().cpu().numpy() for view in views)) for views in found]

    def forward(self, sections: Sequence[Pictures]) -> list[tuple[Tensor, Tensor]]:
        """Embed each section tile by tile, and its second view whole.

        With one camera, that view is the same pixels at half the scale.
        """
        pictures, cuts = [], []
        for pixels, *second in sections:
            rows, columns = (int(side) // self.patch for side in pixels.shape[:2])
            cuts.append(cut(rows, columns, TILE))
            pixels = pixels.permute(2, 0, 1).float()
            pictures += [pixels[:, *box.slices(self.patch)] for box in cuts[-1]]
            pictures += [view.permute(2, 0, 1).float() for view in second] or [_halved(pixels)]
        tokens = iter(self._each(pictures))
        return [(stitch(boxes, [next(tokens) for _ in boxes]), next(tokens)) for boxes in cuts]

    def _each(self, pictures: Sequence[Tensor]) -> list[Tensor]:
        """Pictures of one size go through as a batch."""
        alike, found = defaultdict(list), dict[int, Tensor]()
        for index, picture in enumerate(pictures):
            alike[int(picture.shape[1]), int(picture.shape[2])].append(index)
        for (height, width), indices in alike.items():
            batch = torch.stack([pictures[index] for index in indices])
            batch = (batch - self.mean.view(3, 1, 1)) / self.std.view(3, 1, 1)
            tokens = self._tokens(batch, height // self.patch, width // self.patch)
            found |= zip(indices, tokens.float().unbind(), strict=True)
        return [found[index] for index in range(len(pictures))]

    def _tokens(self, batch: Tensor, rows: int, columns: int) -> Tensor:
        """(picture, RGB, y, x) to (picture, row, column, channel)."""
        patches = batch.reshape(-1, 3, rows, self.patch, columns, self.patch)
        return patches.permute(0, 2, 4, 1, 3, 5).flatten(3)


def _halved(pixels: Tensor) -> Tensor:
    return (functional.avg_pool2d(pixels[None], 2)[0] + 0.5).floor()
