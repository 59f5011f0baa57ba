"""Comparing, recognising and safely writing files."""

import hashlib
import os
import re
import shutil
import tempfile
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from cropscout.curation.common.errors import InUseError, UserError

_UNFINISHED = ".unfinished-"
_DIGITS = re.compile("([0-9]+)")
T = TypeVar("T")

# Raw and HEIF files are listed too, so that they are reported and not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp"}
    | {".gif", ".jp2", ".heic", ".heif", ".avif", ".dng", ".arw", ".cr2", ".cr3", ".nef", ".raw"}
)


def suffix(name: str) -> str:
    """From the last dot on. A Path, or splitext, costs too much for a season."""
    return name[at:].lower() if (at := name.rfind(".")) > name.rfind("/") + 1 else ""


def is_unicode(name: str) -> bool:
    """False for a file name that is not UTF-8, which JSON cannot hold."""
    return name.isascii() or not re.search("[\ud800-\udfff]", name)


def spelt_out(text: str) -> str:
    """With the bytes of a name that is not UTF-8 as escapes."""
    return text.encode(errors="backslashreplace").decode()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts frame_9 before frame_10."""
    parts = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts, name


@lru_cache(maxsize=1024)  # the same few labels are compared once for each shape
def fold(text: str) -> str:
    """The form in which two typed names or labels are compared."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def stamp(path: str | Path, *, renames: bool = False) -> str:
    """Changes when the file is written or removed, and costs no read.

    With `renames`, also when another file of the same size and time takes its name.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs too much for a season)
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}" + f":{status.st_ctime_ns}" * renames


def stamps_digest(folder: Path, names: Iterable[str]) -> str:
    return digest([(ascii(name), stamp(f"{folder}/{name}")) for name in names])


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def digest(content: object) -> str:
    """A short hash of bytes, or of anything that JSON can hold."""
    data = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return hashlib.sha256(data).hexdigest()[:20]


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def unfinished_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder to write in, which goes when the block ends."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=parent) as scratch:
        yield Path(scratch)


def remove_unfinished(parent: Path) -> None:
    """What a kill has left. The caller must be the only one at work in this folder."""
    for left in parent.glob(f"{_UNFINISHED}*"):
        shutil.rmtree(left)


def lock(path: Path) -> AbstractContextManager[object]:
    """Keeps other processes and threads from a file, by waiting. Its holder can take it again."""
    from filelock import FileLock  # slow to load, and most commands only read

    return FileLock(path.with_name(f".{path.name.lstrip('.')}.lock").resolve(), is_singleton=True)


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """For work that takes long, so a second command is refused and not left waiting."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / ".in-use.lock").acquire(blocking=False)
    except Timeout as error:
        raise InUseError(f"Another curate command is using {folder}. Let it finish.") from error
    with held:
        yield


def write_json(path: Path, content: object, *, indent: bool = True) -> None:
    data = msgspec.json.encode(content)
    with replacing(path) as temporary:
        temporary.write_bytes((msgspec.json.format(data) if indent else data) + b"\n")


def read_json(path: Path, kind: type[T]) -> T:
    """Read a file that cropscout wrote."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged: {error}.") from error


def is_image(name: str) -> bool:
    return suffix(name) in IMAGE_SUFFIXES


def is_label(name: str) -> bool:
    return suffix(name) == ".json"
