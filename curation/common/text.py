"""Turns of phrase that the summaries share."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

SHOWN = 8
SOURCE_CHANGED = "  The source folder has changed since the import; import again to take that in."
OUTDATED_NAMES = (
    "  decisions.csv was saved with the names from before an import renamed frames, and is read by "
    "those. Import again to bring its names up to date."
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def tally(counts: Counter[str]) -> str:
    return some(f"{number:,} {name}" for name, number in counts.most_common())


def some(texts: Iterable[str], most: int = SHOWN) -> str:
    listed = list(texts)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if listed[most:] else "")


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def unmatched(names: list[str]) -> Iterator[str]:
    if names:
        yield f"  Rows of decisions.csv that match no present frame, and are kept: {some(names)}"


def in_force(words: Sequence[str]) -> str:
    """A step's remembered options, as they would be typed."""
    return f"  Options in force: {shlex.join(words) or 'the defaults'}"


def area_in_words(square_metres: float) -> str:
    if square_metres >= 10_000:
        return f"{square_metres / 10_000:,.2f} ha"
    if 0 < square_metres < 0.1:
        return f"{square_metres * 10_000:.0f} cm²"
    return f"{square_metres:,.{0 if square_metres >= 10 or not square_metres else 1}f} m²"


def printable(words: str) -> str:
    """XML cannot hold a control character."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in words)


def percent(value: float) -> str:
    """With two digits, however small it is."""
    return "under 0.01%" if 0 < value < 0.01 else f"{float(f'{value:.2g}'):g}%"
