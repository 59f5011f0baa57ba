"""Pre-trained networks from timm."""

from typing import Any

import torch
from torch import nn


def timm_network(name: str, weights: str | bool, **options: Any) -> Any:
    import timm  # seconds to load

    file = {"file": weights} if isinstance(weights, str) else None
    return timm.create_model(name, bool(weights), pretrained_cfg_overlay=file, **options)


def register_statistics(module: nn.Module, network: Any) -> None:
    """The `mean` and `std` of the bytes that the network was pre-trained on."""
    for name in ("mean", "std"):
        module.register_buffer(name, 255 * torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1))
