"""The frozen, pre-trained timm network that stands in for the patch embedding of Eq. 1."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from model.device import Device
from model.evening import can_even, evened, sample_pictures
from model.tiling import TILE, Box, cut, stitch

PATCHES = "patches"  # names no network: the tokens are the pixels, as in the paper
Pictures = Sequence[Tensor]  # a section's (y, x, RGB), and any second camera's at half the size
# How the blocks are rounded where the device asks for int8. Only older runs are not `evened`.
Rounding = Literal["evened", "7-bit", "none"]


class Tokens(NamedTuple):
    """The two views of one section, each (row, column, channel). `coarse` has half the rows."""

    fine: NDArray[np.float16]
    coarse: NDArray[np.float16]

    def crop(self, box: Box) -> "Tokens":
        return Tokens(self.fine[box.slices()], self.coarse[box.slices(0.5)])


@dataclass(frozen=True)
class TrunkChoice:
    """`taps` are the depths, as shares, whose tokens are joined. `stepped` is as in `cut`."""

    name: str
    taps: tuple[float, ...] = (0.75, 1.0)
    stepped: bool = False
    rounding: Rounding = "evened"


class Trunk(nn.Module):
    """As it is, it only cuts pixels into patches. Call `prepare` once the weights are in."""

    mean: Tensor
    std: Tensor

    def __init__(self, choice: TrunkChoice, device: Device) -> None:
        super().__init__()
        self.choice, self.device = choice, replace(device, int8=False)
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
            cuts.append(cut(rows, columns, TILE, stepped=self.choice.stepped))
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


class TimmTrunk(Trunk):
    """Any timm vision transformer that takes pictures of varying size.

    `weights` is a file, or whether to download them.
    """

    def __init__(self, choice: TrunkChoice, device: Device, weights: str | bool) -> None:
        import timm  # seconds to load

        super().__init__(choice, device)
        self.network = network = timm.create_model(
            choice.name,
            pretrained=bool(weights),
            pretrained_cfg_overlay={"file": weights} if isinstance(weights, str) else None,
            num_classes=0,
            dynamic_img_size=True,
        )
        self.patch = network.patch_embed.patch_size[0]
        self.width = network.num_features * len(choice.taps)
        self.mean, self.std = (
            255 * torch.tensor(network.pretrained_cfg[statistic]) for statistic in ("mean", "std")
        )
        self._taps = [round(share * len(network.blocks)) - 1 for share in choice.taps]
        self._plain = type(network) is timm.models.VisionTransformer
        rounds = self._plain and choice.rounding != "none"
        rounds = rounds and (choice.rounding == "7-bit" or can_even(network))
        self.device = replace(device, int8=device.int8 and rounds)
        self._positions: dict[tuple[int, int], Tensor] = {}

    def prepare(self) -> None:
        weights = hashlib.sha256(str(self._taps).encode())
        for tensor in self.state_dict().values():
            weights.update(tensor.flatten()[:1024].numpy().tobytes())
        name, even = weights.hexdigest()[:20], self.device.int8 and self.choice.rounding == "evened"
        name += "-evened" * even
        self.identity = f"{name} {self.device} {self.choice.stepped}"
        super().prepare()
        # The bound method, so that the weights do not hold the network twice.
        self._blocks: Callable[[Tensor], Tensor] = _Blocks(self.network, self._taps).forward
        if self.device.int8:
            from model.onnx_graphs import int8_blocks

            width = self.network.num_features
            self._blocks = int8_blocks(lambda: self._to_round(even), width, name, full_range=even)

    def _to_round(self, even: bool) -> nn.Module:
        network = self.network
        if even:
            samples = self._sequence(sample_pictures(TILE * self.patch), TILE, TILE)
            network = evened(network, samples)
        return _Blocks(network, self._taps).eval()

    def _sequence(self, batch: Tensor, rows: int, columns: int) -> Tensor:
        """What the first block takes: (picture, token, width)."""
        patches = self.network.patch_embed(batch).flatten(1, 2)
        padded = functional.pad(patches, (0, 0, self.network.num_prefix_tokens, 0))
        return padded + self._position(rows, columns)

    def _position(self, rows: int, columns: int) -> Tensor:
        """The class tokens and position embeddings, which timm would resample for each batch."""
        if (rows, columns) not in self._positions:
            empty = self.mean.new_zeros(1, rows, columns, self.network.num_features)
            self._positions[rows, columns] = self.network._pos_embed(empty)
        return self._positions[rows, columns]

    def _tokens(self, batch: Tensor, rows: int, columns: int) -> Tensor:
        network = self.network
        if not self._plain:
            with self.device.autocast():
                taps = network.forward_intermediates(
                    batch, self._taps, norm=True, output_fmt="NLC", intermediates_only=True
                )
            return torch.cat(taps, dim=-1).unflatten(1, (rows, columns))
        sequence, prefix = self._sequence(batch, rows, columns), network.num_prefix_tokens
        with self.device.autocast():
            return self._blocks(sequence)[:, prefix:].reshape(-1, rows, columns, self.width)


class _Blocks(nn.Module):
    """The part of a plain vision transformer that does not depend on the picture's shape."""

    def __init__(self, network: Any, taps: Sequence[int]) -> None:
        super().__init__()
        self.network, self.taps = network, taps

    def forward(self, tokens: Tensor) -> Tensor:
        tokens, tapped = self.network.norm_pre(tokens), []
        for depth, block in enumerate(self.network.blocks):
            tokens = block(tokens)
            tapped += [self.network.norm(tokens)] if depth in self.taps else []
        return torch.cat(tapped, dim=-1)


def _halved(pixels: Tensor) -> Tensor:
    return (functional.avg_pool2d(pixels[None], 2)[0] + 0.5).floor()
