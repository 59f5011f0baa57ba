"""A timm classifier of the shrunken frame: the pixel view for flags, and the studies' baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.pretrained import register_statistics, timm_network


@dataclass(frozen=True)
class ClassifierArchitecture:
    network: str
    side: int = 256


class FrameClassifier(nn.Module):
    """`weights` is a file, or whether to download them."""

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: ClassifierArchitecture, weights: str | bool) -> None:
        import timm  # seconds to load

        super().__init__()
        self.architecture = architecture
        fixed = timm.get_pretrained_cfg(architecture.network).fixed_input_size
        size = {"img_size": architecture.side} if fixed else {}
        self.encoder = timm_network(architecture.network, weights, num_classes=0, **size)
        self.head = nn.Linear(self.encoder.head_hidden_size, 1)
        register_statistics(self, self.encoder)
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        """(picture, RGB, y, x) to a logit for each."""
        return self.head(self.encoder((pictures - self.mean) / self.std)).float().squeeze(1)

    def shrunk(self, pixels: Tensor) -> Tensor:
        """A frame's (y, x, RGB) to the (RGB, y, x) bytes that it reads."""
        side = self.architecture.side
        boxes = [max(1, int(length) // side) for length in pixels.shape[:2]]
        means = functional.avg_pool2d(pixels[None].permute(0, 3, 1, 2).float(), boxes)
        return functional.interpolate(means, (side, side), mode="bilinear")[0].round().byte()

    def whole(self, pixels: Tensor) -> Tensor:
        """As (output, y, x): one logit, which holds for all of the frame."""
        return self(self.shrunk(pixels)[None]).view(1, 1, 1)
