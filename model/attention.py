"""Multi-view attention (Eq. 2 to 8), and the windows that it runs in (W-MVA and SW-MVA)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_UNSEEN = -1e4


class MultiViewAttention(nn.Module):
    """Each view weighs its own values twice: by its own keys, and by the other view's."""

    def __init__(self, width: int, heads: int, *, cross: bool = True) -> None:
        super().__init__()
        self.heads = heads
        self.cross = cross
        self.qkv = nn.Linear(width, 3 * width)  # Eq. 2
        self.fc = nn.Linear(2 * width, width)  # FC of Eq. 7 and 8; also joins the heads (Eq. 5)

    def forward(self, tokens: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Map (view, window, token, width) to the same shape.

        `allowed` is (window, query, key), and false where a query must not see a key.
        """
        qkv = self.qkv(tokens.flatten(0, 1)).unflatten(2, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4).unbind()  # (view * window, head, token, head width)
        exchanged_k = k.roll(int(tokens.shape[1]), dims=0) if self.cross else k
        count = int(tokens.shape[2])

        # Eq. 3 and 4, for both sets of keys at once. On windows this small, torch's fused
        # attention is several times slower on a CPU.
        scores = (q * int(q.shape[-1]) ** -0.5) @ torch.cat([k, exchanged_k], dim=2).transpose(2, 3)
        # (view * window, head, query, whose keys, key)
        scores = scores.float().unflatten(3, (2, count))
        if allowed is not None:
            unseen = torch.where(allowed, 0.0, _UNSEEN).repeat(len(tokens), 1, 1)
            scores = scores + unseen[:, None, :, None]
        heads = (scores.softmax(dim=4).flatten(2, 3) @ v).unflatten(2, (count, 2))

        # Eq. 7 and 8: O1 = FC([softmax(Q1 K1') V1 ; softmax(Q1 K2') V1]), and its mirror image
        return self.fc(heads.permute(0, 2, 3, 1, 4).flatten(2)).view_as(tokens)


class WindowAttention(nn.Module):
    """W-MVA with `shift` 0, and SW-MVA otherwise, over a token grid of any size."""

    def __init__(
        self, width: int, heads: int, window: int, shift: int, *, cross: bool = True
    ) -> None:
        super().__init__()
        self.window = window
        self.shift = shift
        self.attention = MultiViewAttention(width, heads, cross=cross)

    def forward(self, grid: Tensor, token: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Map (view, batch, row, column, width), and any (view, batch, width) class token."""
        views, batch, rows, columns, width = map(int, grid.shape)
        size, shift = self.window, self.shift
        extra_rows, extra_columns = -rows % size, -columns % size
        if extra_rows or extra_columns:
            grid = functional.pad(grid, (0, 0, 0, extra_columns, 0, extra_rows))
        allowed = None
        if shift or extra_rows or extra_columns:
            allowed = self._allowed(rows, columns, grid).repeat(batch, 1, 1)

        windows = self._to_windows(grid.flatten(0, 1)).view(views, -1, size * size, width)
        if token is None:
            windows = self.attention(windows, allowed)
        else:  # it belongs to no window, so it is copied into each and averaged
            copies = token.repeat_interleave(windows.shape[1] // batch, dim=1).unsqueeze(2)
            if allowed is not None:
                allowed = functional.pad(allowed, (1, 0, 1, 0), value=True)
            both = self.attention(torch.cat([copies, windows], dim=2), allowed)
            token, windows = both[:, :, 0].unflatten(1, (batch, -1)).mean(dim=2), both[:, :, 1:]

        across = grid.shape[3] // size
        grid = windows.reshape(-1, across, size, size, width).transpose(1, 2).reshape(grid.shape)
        if shift:
            grid = grid.roll((shift, shift), dims=(2, 3))
        return grid[:, :, :rows, :columns], token

    def _to_windows(self, grid: Tensor) -> Tensor:
        """Shift cyclically (Fig. 4); (batch, row, column, width) to (window, token, width)."""
        size = self.window
        if self.shift:
            grid = grid.roll((-self.shift, -self.shift), dims=(1, 2))
        _, _, columns, width = grid.shape
        cut = grid.reshape(-1, size, columns // size, size, width)
        return cut.transpose(1, 2).reshape(-1, size * size, width)

    def _allowed(self, rows: int, columns: int, padded: Tensor) -> Tensor:
        """Keep apart tokens that only the wrap-around or the padding put in one window."""
        row = torch.arange(padded.shape[2], device=padded.device).view(-1, 1)
        column = torch.arange(padded.shape[3], device=padded.device)
        side = 2 * (row < self.shift) + (column < self.shift)
        side = side.masked_fill((row >= rows) | (column >= columns), -1)
        sides = self._to_windows(side[None, :, :, None])  # (window, token, 1)
        return sides == sides.transpose(1, 2)
