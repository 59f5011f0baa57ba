"""The Multi-View Vision Transformer (Eq. 1 and 9 to 13), on the tokens of a frozen trunk."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.attention import VIEWS, WindowAttention


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's MVVT_4_128_8."""

    layers: int = 4
    width: int = 128
    heads: int = 8
    window: int = 4
    mlp_ratio: int = 2
    dropout: float = 0.1


class Layer(nn.Module):
    """Eq. 9 and 10 without a shift; Eq. 11 and 12 with one."""

    def __init__(self, architecture: Architecture, shift: int) -> None:
        super().__init__()
        width, hidden = architecture.width, architecture.width * architecture.mlp_ratio
        self.attention_norm = nn.LayerNorm(width)
        self.attention = WindowAttention(width, architecture.heads, architecture.window, shift)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, grid: Tensor) -> Tensor:
        grid = self.attention(self.attention_norm(grid)) + grid
        return self.mlp(self.mlp_norm(grid)) + grid


class MVVT(nn.Module):
    """Gives every token a logit for being anomalous."""

    def __init__(self, trunk_width: int, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        width = architecture.width
        # Eq. 1. The trunk has embedded patches and positions; each view has its own projection.
        self.embeddings = nn.ModuleList(nn.Linear(trunk_width, width) for _ in range(VIEWS))
        shifts = (index % 2 * (architecture.window // 2) for index in range(architecture.layers))
        self.layers = nn.Sequential(*(Layer(architecture, shift) for shift in shifts))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def features(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """Two (batch, row, column, trunk width) grids to (view, batch, row, column, width)."""
        first, second = (
            embed(self._drop_channels(tokens))
            for embed, tokens in zip(self.embeddings, (fine, coarse), strict=True)
        )
        # Eq. 7 takes token j to be the same ground in both views.
        second = functional.interpolate(
            second.permute(0, 3, 1, 2), size=first.shape[1:3], mode="bilinear"
        ).permute(0, 2, 3, 1)
        return self.layers(torch.stack([first, second]))

    def forward(self, fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of the summed views (batch, row, column), and of each (view, batch, ...)."""
        views = self.features(fine, coarse)
        summed = self.head(views.sum(dim=0))  # Eq. 13
        return summed.squeeze(-1), self.head(views).squeeze(-1)

    def _drop_channels(self, tokens: Tensor) -> Tensor:
        """Drop the same channels over a whole tile, or neighbours would fill them in."""
        keep = tokens.new_ones(tokens.shape[0], 1, 1, tokens.shape[3])
        return tokens * functional.dropout(keep, self.architecture.dropout, self.training)
