"""The terminal: plain messages, progress, and errors without a traceback."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO, TypeVar

from cropscout.curation.common.errors import UserError

T = TypeVar("T")
LOG_SECONDS = 30  # between progress lines where there is no terminal to redraw
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    """Labels and file names are users' text, so their control characters are spelt out."""
    stream = stream or sys.stdout
    text = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def is_follower() -> bool:
    """Under torchrun, the first process speaks for all."""
    return os.getenv("RANK", "0") != "0" and "WORLD_SIZE" in os.environ


def track(items: Iterable[T], title: str, total: int) -> Iterable[T]:
    if not total or is_follower():
        return items
    return _bar(items, title, total) if sys.stderr.isatty() else _lines(items, title, total)


def run_without_traceback(command: Callable[[], object]) -> None:
    try:
        command()
    except UserError as error:
        say(f"Error: {error}", sys.stderr)
        sys.exit(1)
    except OSError as error:  # a full disk or a folder that cannot be written
        place = f"{error.filename}: " if error.filename else ""
        say(f"Error: {place}{error.strerror or error}.", sys.stderr)
        sys.exit(1)


def _bar(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield from bar.track(items, total, description=title)


def _lines(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last > LOG_SECONDS:
            minutes = (now - start) / done * max(0, total - done) / 60
            say(f"{title}: {done:,} of {total:,}, about {minutes:.1f} min to go", sys.stderr)
            last = now
