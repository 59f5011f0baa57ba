"""Remembers what was read from each file, so that a repeated step reads only what changed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw

from cropscout.curation.common.files import digest, replacing, stamp

T = TypeVar("T")


class FileCache:
    """A key must change whenever its answer could. Failures are not kept: they may pass."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._used: dict[str, Raw] = {}
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=dict[str, dict[str, Raw]])
        except (OSError, ValueError):
            stored = {}
        self._stored = stored.get(_code_version(), {})

    def recall(self, key: str, kind: type[T]) -> T | None:
        if (answer := self._used.get(key, self._stored.get(key))) is None:
            return None
        try:
            value = msgspec.json.decode(answer, type=kind)
        except ValueError:
            return None
        self._used[key] = answer
        return value

    def keep(self, key: str, value: T) -> T:
        self._used[key] = Raw(msgspec.json.encode(value))
        return value

    def keep_json(self, key: str, answer: bytes, kind: type[T]) -> T:
        self._used[key] = Raw(answer)
        return msgspec.json.decode(answer, type=kind)

    def get(self, key: str, kind: type[T], compute: Callable[[], T]) -> T:
        known = self.recall(key, kind)
        return self.keep(key, compute()) if known is None else known

    def save(self) -> None:
        """Keep only what this step used."""
        if self._used != self._stored:
            with replacing(self._path, durable=False) as temporary:
                temporary.write_bytes(msgspec.json.encode({_code_version(): self._used}))


@cache
def _code_version() -> str:
    """Another release may read the same file differently."""
    curation = Path(__file__).parents[1]
    return digest([stamp(path) for path in sorted(curation.rglob("*.py"))])
