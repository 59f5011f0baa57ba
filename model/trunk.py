"""The frozen, pre-trained timm network that stands in for the patch embedding of Eq. 1."""

from typing import NamedTuple

import cv2
import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from model.device import Device
from model.tiling import Box, tiles


class Tokens(NamedTuple):
    """The two views of one section, each (row, column, channel). `coarse` has half the rows."""

    fine: NDArray[np.float16]
    coarse: NDArray[np.float16]

    def crop(self, box: Box) -> "Tokens":
        return Tokens(self.fine[box.slices()], self.coarse[box.slices(0.5)])


class Trunk(nn.Module):
    """Any timm vision transformer that takes pictures of varying size."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, device: Device, *, pretrained: bool) -> None:
        super().__init__()
        self.name = name
        self.device = device
        self.network = timm.create_model(
            name, pretrained=pretrained, num_classes=0, dynamic_img_size=True
        )
        self.patch: int = self.network.patch_embed.patch_size[0]
        self.width: int = self.network.num_features
        for statistic in ("mean", "std"):
            self.register_buffer(
                statistic, 255 * torch.tensor(self.network.pretrained_cfg[statistic])
            )
        self.requires_grad_(False).eval().to(device.kind)

    @torch.inference_mode()
    def embed(self, pixels: NDArray[np.uint8], second: NDArray[np.uint8] | None = None) -> Tokens:
        """Embed a section's RGB pixels tile by tile, and its second view whole.

        That view has half the size. With one camera it is the same pixels at half the scale.
        """
        rows, columns = (side // self.patch for side in pixels.shape[:2])
        boxes = tiles(rows, columns)
        embedded = self._tokens(np.stack([pixels[box.slices(self.patch)] for box in boxes]))
        total = embedded.new_zeros(rows, columns, self.width)
        count = embedded.new_zeros(rows, columns, 1)
        for box, tokens in zip(boxes, embedded, strict=True):
            total[box.slices()] += tokens
            count[box.slices()] += 1
        halved = (
            cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            if second is None
            else second
        )
        views = total / count, self._tokens(np.stack([halved]))[0]
        return Tokens(*(view.half().cpu().numpy() for view in views))

    def _tokens(self, pictures: NDArray[np.generic]) -> Tensor:
        """(picture, y, x, RGB) to (picture, row, column, channel)."""
        batch = (torch.from_numpy(pictures).to(self.device.kind) - self.mean) / self.std
        with self.device.autocast():
            tokens = self.network.forward_features(batch.permute(0, 3, 1, 2))
        rows = pictures.shape[1] // self.patch
        return tokens[:, self.network.num_prefix_tokens :].float().unflatten(1, (rows, -1))
