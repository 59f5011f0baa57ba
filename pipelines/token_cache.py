"""Embedded sections on disk, memory mapped, within a budget."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from curation.files import replacing
from model.tiling import Box
from model.trunk import Tokens


class TokenCache:
    """A file is raw float16: a section's fine tokens, then its coarse ones."""

    def __init__(self, folder: Path, budget_bytes: float, channels: int) -> None:
        self._folder, self._channels = folder, channels
        self.budget = budget_bytes
        files = sorted((path.stat().st_mtime, path) for path in folder.glob("*"))
        self._sizes = {path.name: path.stat().st_size for _, path in files}  # oldest first
        self._used = sum(self._sizes.values())

    def size(self, box: Box) -> int:
        return box.rows * box.columns * 5 // 4 * self._channels * 2

    def has(self, key: str, box: Box) -> bool:
        return self._sizes.get(key) == self.size(box)

    def make_room(self, wanted: Mapping[str, Box]) -> None:
        """Delete the oldest other files, as far as is needed for all of these to fit."""
        for key in [key for key in self._sizes if key in wanted and not self.has(key, wanted[key])]:
            self._delete(key)
        needed = sum(self.size(box) for key, box in wanted.items() if key not in self._sizes)
        for key in [key for key in self._sizes if key not in wanted]:
            if self._used + needed <= self.budget:
                break
            self._delete(key)

    def load(self, key: str, box: Box) -> Tokens:
        flat = np.memmap(self._folder / key, np.float16, mode="r")
        fine, coarse = np.split(flat, [box.rows * box.columns * self._channels])
        return Tokens(
            fine.reshape(box.rows, box.columns, -1),
            coarse.reshape(box.rows // 2, box.columns // 2, -1),
        )

    def offer(self, key: str, box: Box, tokens: Tokens) -> None:
        """Store the tokens if there is room."""
        if self._used + self.size(box) <= self.budget:
            with replacing(self._folder / key, durable=False) as temporary:
                temporary.write_bytes(tokens.fine.tobytes() + tokens.coarse.tobytes())
            self._used += self.size(box) - self._sizes.get(key, 0)
            self._sizes[key] = self.size(box)

    def _delete(self, key: str) -> None:
        (self._folder / key).unlink(missing_ok=True)
        self._used -= self._sizes.pop(key)
