"""The Multi-View Vision Transformer (Eq. 1 and 9 to 13), on the tokens of a frozen backbone."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.attention import WindowAttention
from cropscout.model.targets import RARE
from cropscout.model.tiling import TILE


@dataclass(frozen=True)
class Architecture:
    """Without `cross`, each view attends to itself alone.

    A `class_token` brings a position embedding, and takes the whole frame as one tile. A token has
    `outputs` logits for each of its `cells` by `cells` parts.
    """

    layers: int = 2
    width: int = 64
    heads: int = 4
    window: int = 4
    mlp_ratio: int = 2
    views: Literal["both", "first", "second"] = "both"
    cross: bool = True
    class_token: bool = False
    gelu_head: bool = True
    outputs: int = 1
    cells: int = 1


PAPER = Architecture(layers=4, width=128, heads=8, class_token=True, gelu_head=False)


class Logits(NamedTuple):
    """Each has the summed views first (Eq. 13), and then each view alone (Eq. 14)."""

    cells: Tensor  # (reading, batch, output, y, x)
    frames: Tensor | None  # (reading, batch, output), from the class token


class Layer(nn.Module):
    """Eq. 9 and 10 without a shift; Eq. 11 and 12 with one."""

    def __init__(self, architecture: Architecture, shift: int) -> None:
        super().__init__()
        width, hidden = architecture.width, architecture.width * architecture.mlp_ratio
        self.attention_norm = nn.LayerNorm(width)
        self.attention = WindowAttention(
            width, architecture.heads, architecture.window, shift, cross=architecture.cross
        )
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        if not architecture.class_token:  # a layer starts by passing the backbone's tokens on
            for last in (self.attention.attention.fc, self.mlp[-1]):
                for parameter in last.parameters():
                    nn.init.zeros_(parameter)

    def forward(self, grid: Tensor, token: Tensor | None) -> tuple[Tensor, Tensor | None]:
        norm = self.attention_norm
        attended, gathered = self.attention(norm(grid), None if token is None else norm(token))
        return self._mlp(attended + grid), None if token is None else self._mlp(gathered + token)

    def _mlp(self, tokens: Tensor) -> Tensor:
        return self.mlp(self.mlp_norm(tokens)) + tokens


class MVVT(nn.Module):
    """Gives every cell a logit for being anomalous, and then any for its classes."""

    def __init__(self, backbone_width: int, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        self.embeddings = nn.ModuleList(nn.Linear(backbone_width, width) for _ in range(2))  # Eq. 1
        if architecture.class_token:
            self.class_token = nn.Parameter(0.02 * torch.randn(2, 1, width))
            self.positions = nn.Parameter(0.02 * torch.randn(TILE, TILE, width))
        shifts = (index % 2 * (architecture.window // 2) for index in range(architecture.layers))
        self.layers = nn.ModuleList(Layer(architecture, shift) for shift in shifts)
        cells = architecture.cells**2
        linear = nn.Linear(width, architecture.outputs * cells)
        if cells > 1:
            nn.init.constant_(linear.bias[:cells], RARE)
        self.head = nn.ModuleList([nn.LayerNorm(width), linear])

    def features(self, fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor | None]:
        """Two (batch, row, column, backbone width) grids to (view, batch, row, column, width)."""
        first, second = self.embeddings[0](fine), self.embeddings[1](coarse)
        # Eq. 7 takes token j to be the same ground in both views.
        second = functional.interpolate(
            second.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear"
        ).permute(0, 2, 3, 1)
        views = {"both": [first, second], "first": [first], "second": [second]}
        grid, token = torch.stack(views[self.architecture.views]), None
        if self.architecture.class_token:
            grid = grid + self.positions
            token = self.class_token[: len(grid)].expand(-1, len(fine), -1)
        for layer in self.layers:
            grid, token = layer(grid, token)
        return grid, token

    def forward(self, fine: Tensor, coarse: Tensor) -> Logits:
        grid, token = self.features(fine, coarse)
        tokens = self._read(grid).permute(0, 1, 4, 2, 3)
        cells = functional.pixel_shuffle(tokens.flatten(0, 1), self.architecture.cells)
        return Logits(
            cells.unflatten(0, (-1, int(fine.shape[0]))),
            None if token is None else self._read(token),
        )

    def _read(self, views: Tensor) -> Tensor:
        """Only training needs each view's own reading."""
        summed = views.sum(dim=0, keepdim=True)  # Eq. 13
        norm, linear = self.head
        normed = norm(torch.cat([summed, views]) if self.training else summed)
        return linear(functional.gelu(normed) if self.architecture.gelu_head else normed).float()
