"""The copy of an image that LabelMe keeps inside its JSON."""

import base64
import json
import re
from pathlib import Path

from cropscout.curation.common.errors import BadFileError

MAX_MEGABYTES = 500
_IMAGE_DATA = re.compile(rb'"imageData"\s*:\s*"')


def embedded_image(path: Path) -> bytes:
    data = read_label_bytes(path)
    span = _image_span(data)
    text = json.loads(data[span[0] - 1 : span[1] + 1]) if span else json.loads(data)["imageData"]
    return base64.b64decode(text)


def read_label_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 1e6:
            raise BadFileError("bad_label_file", f"over the limit of {MAX_MEGABYTES} MB")
        return path.read_bytes()
    except OSError as error:
        raise BadFileError("bad_label_file", str(error.strerror)) from error


def without_image(data: bytes) -> bytes:
    """Parsing the embedded image would take ten times as long as the rest of a frame's import."""
    span = _image_span(data)
    return data[: span[0]] + b"-" + data[span[1] :] if span else data


def _image_span(data: bytes) -> tuple[int, int] | None:
    """Where the text of `imageData` lies. Base64 holds no quotation mark."""
    match = _IMAGE_DATA.search(data)
    if match and (end := data.find(b'"', match.end())) > match.end():
        return match.end(), end
    return None
