"""The numbers in an XMP packet, as attributes or as elements."""

import math
import re
from typing import Any

_TAG = re.compile(rb"""\b([\w-]{1,20}:\w{1,40})(?:\s*=\s*["']|>)\s*([-+.\d][^"'<]{0,300})""")
_ABSURD = 1e4  # as metres or degrees
MAX_PIXELS = 1e5


class Xmp:
    def __init__(self, packet: bytes) -> None:
        self._tags = {name.decode(): text.decode("latin-1") for name, text in _TAG.findall(packet)}

    def first(self, *sources: object, limit: float = _ABSURD) -> float | None:
        """The first that is a usable number. A string is a tag's name."""
        numbers = (
            number(self._tags.get(each) if isinstance(each, str) else each) for each in sources
        )
        return next((each for each in numbers if each is not None and abs(each) < limit), None)

    def numbers(self, name: str, count: int) -> list[float]:
        """Empty unless there are this many. DJI puts a date and a semicolon before them."""
        parts = self._tags.get(name, "").rpartition(";")[2].split(",")
        found = [each for each in map(number, parts) if each is not None and abs(each) < MAX_PIXELS]
        return found if len(found) == len(parts) == count else []


def number(value: Any) -> float | None:
    """From an EXIF value, or from text, which may be a fraction."""
    try:
        above, slash, below = value.partition("/") if isinstance(value, str) else (value, "", "")
        found = float(above) / (float(below) if slash else 1)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return found if math.isfinite(found) else None
