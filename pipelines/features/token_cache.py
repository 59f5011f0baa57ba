"""Embedded sections on disk, memory mapped, within a budget."""

import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import replacing
from cropscout.curation.images.load import Pixels
from cropscout.model.backbone.embedding import Backbone, Tokens
from cropscout.model.tiling import Box

_CHECK_BYTES = 4


class TokenCache:
    """A file is a section's fine and coarse tokens as float16, then its pixels, then a CRC."""

    def __init__(self, folder: Path, budget_bytes: float, backbone: Backbone) -> None:
        self._folder, self._channels, self._patch = folder, backbone.width, backbone.patch
        self.budget = budget_bytes
        self.reserved: Mapping[str, Box] = {}  # nothing else is stored
        self._sound: set[str] = set()

    def size(self, box: Box) -> int:
        return self._token_bytes(box) + box.rows * box.columns * 3 * self._patch**2 + _CHECK_BYTES

    def has(self, key: str) -> bool:
        if key not in self._sound and (path := self._folder / key).exists():
            data = path.read_bytes()
            if len(data) > _CHECK_BYTES and data.endswith(_check(memoryview(data)[:-_CHECK_BYTES])):
                self._sound.add(key)
        return key in self._sound

    def make_room(self) -> None:
        """Delete the oldest other files, as far as is needed for the reserved ones to fit."""
        self._folder.mkdir(parents=True, exist_ok=True)
        files = {path.name: path.stat() for path in self._folder.iterdir()}
        needed = sum(self.size(box) for key, box in self.reserved.items() if key not in files)
        used = sum(each.st_size for each in files.values())
        for key in sorted(files.keys() - self.reserved.keys(), key=lambda key: files[key].st_mtime):
            if used + needed > self.budget or key.startswith("."):  # or left by a kill
                (self._folder / key).unlink()
                self._sound.discard(key)
                used -= files[key].st_size
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise UserError(
                f"The tokens need {needed / 1e6:,.0f} MB, and the disk of {self._folder} has "
                f"{free / 1e6:,.0f} MB free. Lower --cache-gb."
            )

    def load(self, key: str, box: Box) -> Tokens:
        flat = self._mapped(key)[: self._token_bytes(box)].view(np.float16)
        fine = box.rows * box.columns * self._channels
        return Tokens(
            flat[:fine].reshape(box.rows, box.columns, -1),
            flat[fine:].reshape(box.rows // 2, box.columns // 2, -1),
        )

    def pixels(self, key: str, box: Box) -> Pixels:
        flat = self._mapped(key)[self._token_bytes(box) : -_CHECK_BYTES]
        return flat.reshape(box.rows * self._patch, -1, 3)

    def offer(self, key: str, tokens: Tokens, pixels: Pixels) -> None:
        if key in self.reserved:
            data = tokens.fine.tobytes() + tokens.coarse.tobytes() + pixels.tobytes()
            with replacing(self._folder / key, durable=False) as path, path.open("wb") as file:
                file.writelines([data, _check(data)])
            self._sound.add(key)

    def _token_bytes(self, box: Box) -> int:
        return box.rows * box.columns * 5 // 4 * self._channels * 2

    def _mapped(self, key: str) -> Pixels:
        return np.asarray(np.memmap(self._folder / key, np.uint8, mode="r"))


def _check(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECK_BYTES)
