"""A pre-trained vision transformer from timm, as the backbone."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.backbone.embedding import Backbone, BackboneConfig
from cropscout.model.backbone.smoothquant import can_smooth, sample_pictures, smoothquant
from cropscout.model.device import Device
from cropscout.model.pretrained import timm_network
from cropscout.model.tiling import TILE


class TimmBackbone(Backbone):
    """Any timm vision transformer that takes pictures of varying size.

    `weights` is a file, or whether to download them.
    """

    def __init__(self, config: BackboneConfig, device: Device, weights: str | bool) -> None:
        import timm  # seconds to load

        super().__init__(config, device)
        self.network = network = timm_network(
            config.name, weights, num_classes=0, dynamic_img_size=True
        )
        self.patch = network.patch_embed.patch_size[0]
        self.width = network.num_features * len(config.taps)
        self.mean, self.std = (
            255 * torch.tensor(network.pretrained_cfg[statistic]) for statistic in ("mean", "std")
        )
        self._taps = [round(share * len(network.blocks)) - 1 for share in config.taps]
        self._plain = type(network) is timm.models.VisionTransformer
        self.device = replace(device, int8=device.int8 and self._plain and can_smooth(network))
        self._positions: dict[tuple[int, int], Tensor] = {}

    def prepare(self) -> None:
        weights = hashlib.sha256(str(self._taps).encode())
        for tensor in self.state_dict().values():
            weights.update(tensor.flatten()[:1024].numpy().tobytes())
        name = weights.hexdigest()[:20]
        self.identity = f"{name} {self.device}"
        super().prepare()
        # The bound method, so that the weights do not hold the network twice.
        self._blocks: Callable[[Tensor], Tensor] = _Blocks(self.network, self._taps).forward
        if self.device.int8:
            from cropscout.model.backbone.onnx import int8_blocks

            width = self.network.num_features
            self._blocks = int8_blocks(self._smoothed_blocks, width, f"{name}-smoothquant")

    def _smoothed_blocks(self) -> nn.Module:
        samples = self._sequence(sample_pictures(TILE * self.patch), TILE, TILE)
        return _Blocks(smoothquant(self.network, samples), self._taps).eval()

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
