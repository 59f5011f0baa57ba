"""SmoothQuant: a transformer's blocks, rewritten to compute the same and lose less in int8.

A product's input is rounded on one scale, which a few large channels and tokens would take up.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_SAMPLES = 8


def can_smooth(network: Any) -> bool:
    """True of the usual blocks: no gated MLP, no further norm, and a bias in every layer."""
    usual = {"norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"}
    wanted = {f"{layer}.{part}" for layer in usual for part in ("weight", "bias")}
    return all(
        (type(block).__name__, type(block.mlp).__name__) == ("Block", "Mlp")
        and block.state_dict().keys() - {"ls1.gamma", "ls2.gamma"} == wanted
        for block in network.blocks
    )


def sample_pictures(side: int) -> Tensor:
    """Normalised clouds of every grain. They serve nearly as well as frames, and never change."""
    random = torch.Generator().manual_seed(0)

    def clouds(cells: int) -> Tensor:
        colour, grey = (torch.randn(_SAMPLES, n, cells, cells, generator=random) for n in (3, 1))
        contrast = 0.6 * torch.rand(_SAMPLES, 1, 1, 1, generator=random)
        return contrast * functional.interpolate(colour / 2 + grey, side, mode="bicubic")

    return torch.stack([clouds(2**power) for power in range(1, 8)]).sum(dim=0)


@torch.no_grad()
def smoothquant(network: Any, tokens: Tensor) -> Any:
    """A copy, fitted to these inputs of its first block: (picture, token, width)."""
    network, tokens = copy.deepcopy(network), network.norm_pre(tokens)
    for depth, block in enumerate(network.blocks):
        network.blocks[depth] = _SmoothedBlock(block, tokens)
        tokens = network.blocks[depth](tokens)
    return network


class _SmoothedBlock(nn.Module):
    def __init__(self, block: Any, tokens: Tensor) -> None:
        super().__init__()
        self.heads, self.activation = block.attn.num_heads, block.mlp.act
        self.norm1, self.qkv, self.proj = block.norm1, block.attn.qkv, block.attn.proj
        self.norm2, self.fc1, self.fc2 = block.norm2, block.mlp.fc1, block.mlp.fc2
        for layer, scaling in ((self.proj, block.ls1), (self.fc2, block.ls2)):
            layer.weight.copy_(scaling(layer.weight.T).T)
            layer.bias.copy_(scaling(layer.bias))

        _migrate_scales(self.norm1(tokens), self.norm1.weight, self.norm1.bias, self.qkv)
        # Attention only averages the values, so they can be shifted and scaled before it.
        weight, bias = (each.chunk(3)[2] for each in (self.qkv.weight, self.qkv.bias))
        _migrate_scales(self._attended(tokens), weight, bias, self.proj)
        tokens = tokens + self.proj(self._attended(tokens))
        _migrate_scales(self.norm2(tokens), self.norm2.weight, self.norm2.bias, self.fc1)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.proj(self._attended(tokens))
        hidden = self.activation(self.fc1(self.norm2(tokens)))
        peaks = hidden.amax(dim=-1, keepdim=True).clamp(min=1)  # a scale for each token
        product = functional.linear(hidden * (1 / peaks), self.fc2.weight)
        return tokens + (product * peaks + self.fc2.bias)

    def _attended(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).split(self.proj.in_features, dim=-1)
        return _FusedAttention.apply(*qkv, self.heads)


def _migrate_scales(inputs: Tensor, weight: Tensor, bias: Tensor, product: nn.Linear) -> None:
    """Centre each input channel, and share its size evenly with its weights in `product`.

    `weight` and `bias` are those that make the inputs.
    """
    inputs = inputs.flatten(0, 1)
    centre = inputs.mean(dim=0)
    reach, strength = (
        (each.abs().amax(dim=0) + 1e-6) for each in (inputs - centre, product.weight)
    )
    scale = (reach / strength).sqrt()
    product.bias.add_(product.weight @ centre)
    product.weight.mul_(scale)
    weight.transpose(0, -1).div_(scale)
    bias.sub_(centre).div_(scale)


class _FusedAttention(torch.autograd.Function):
    """Is exported as ONNX Runtime's own kernel, which spares the copies between its products."""

    @staticmethod
    def forward(context: Any, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        q, k, v = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (q, k, v))
        return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, q: Any, k: Any, v: Any, heads: int) -> Any:
        fused = graph.op("com.microsoft::MultiHeadAttention", q, k, v, num_heads_i=heads)
        return fused.setType(q.type())
