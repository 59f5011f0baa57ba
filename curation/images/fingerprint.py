"""A picture's identity: a hash of all of its image data, and of none of its metadata.

The data is hashed as it is stored, since decoding it would take twenty times as long.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import tifffile
import xxhash

from cropscout.curation.common.files import digest

_CHUNK = 1 << 18  # stays in the processor's cache while it is searched and hashed
_START_OF_SCAN, _END_OF_IMAGE, _COMMENT = 0xDA, b"\xff\xd9", 0xFE
_PNG_DATA = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_WEBP_DATA = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
_SAMPLES, _SAMPLE_BYTES, _SAMPLED_LENGTH = 8, 16384, 20


def fingerprint(file: BinaryIO, format: str) -> str:
    """`format` is that of a header that has been read, so the file starts as it should."""
    readers = {"JPEG": _jpeg, "PNG": _png, "TIFF": _tiff, "WEBP": _webp}
    hashed = xxhash.xxh3_128()
    file.seek(0)
    for data in readers.get(format, _chunks)(file):
        hashed.update(data)
    return hashed.hexdigest()


def sampled_fingerprint(file: BinaryIO) -> str:
    """Of any file's size and 128 KB of it. Release 0.3.0 knew pictures by this."""
    size = file.seek(0, os.SEEK_END)
    last = max(0, size - _SAMPLE_BYTES)
    samples = [str(size).encode()]
    for index in range(_SAMPLES):
        file.seek(last * index // (_SAMPLES - 1))
        samples.append(file.read(_SAMPLE_BYTES))
    return digest(b"".join(samples))


def is_sampled(fingerprint: str) -> bool:
    return len(fingerprint) == _SAMPLED_LENGTH


def _jpeg(file: BinaryIO) -> Iterator[bytes]:
    """The tables and scans of the first image. Previews and trailers come after its end."""
    file.seek(2)
    marker = last = 0
    while marker != _START_OF_SCAN and (byte := file.read(1)):
        marker, last = byte[0] if last == 0xFF else 0, byte[0]
        if 0xC0 <= marker < 0xFF and not 0xD0 <= marker <= 0xD9:  # the others have no content
            content = file.read(max(0, int.from_bytes(file.read(2)) - 2))
            if marker != _COMMENT and not 0xE0 <= marker <= 0xEF:
                yield content
    before = b""
    for chunk in _chunks(file):
        if before + chunk[:1] == _END_OF_IMAGE:
            yield chunk[:1]
            return
        if (end := _end_of_image(chunk)) is not None:
            yield chunk[:end]
            return
        yield chunk
        before = chunk[-1:]


def _end_of_image(chunk: bytes) -> int | None:
    """Comparing pairs of bytes is over ten times as fast as `bytes.find`."""
    ends = []
    for offset in (0, 1):
        pairs = np.frombuffer(chunk, "<u2", (len(chunk) - offset) // 2, offset)
        if (found := pairs == int.from_bytes(_END_OF_IMAGE, "little")).any():
            ends.append(offset + 2 * int(found.argmax()) + 2)
    return min(ends, default=None)


def _png(file: BinaryIO) -> Iterator[bytes]:
    file.seek(8)
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length, kind = struct.unpack(">I4s", head)
        following = file.tell() + length + 4
        if kind in _PNG_DATA:
            yield from _chunks(file, length)
        file.seek(following)


def _webp(file: BinaryIO) -> Iterator[bytes]:
    file.seek(12)
    while len(head := file.read(8)) == 8:
        kind, length = struct.unpack("<4sI", head)
        following = file.tell() + length + length % 2
        if kind in _WEBP_DATA:
            yield from _chunks(file, length)
        file.seek(following)


def _tiff(file: BinaryIO) -> Iterator[bytes]:
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        yield f"{page.shape} {page.dtype} {int(page.photometric)}".encode()
        yield b"" if page.colormap is None else page.colormap.tobytes()
        yield page.jpegtables or b""
        for offset, length in zip(page.dataoffsets, page.databytecounts, strict=False):
            file.seek(offset)
            yield from _chunks(file, length)


def _chunks(file: BinaryIO, length: int = 2**62) -> Iterator[bytes]:
    while length > 0 and (chunk := file.read(min(length, _CHUNK))):
        length -= len(chunk)
        yield chunk
