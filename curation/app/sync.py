"""Keeps the App and decisions.csv in step, for tags, buttons and edits to the file alike.

The buttons run in FiftyOne's server and the tags are watched from outside it, so each step holds
the file's lock and keeps no state: a sample's `decided` is what it was last shown from the file.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cropscout.curation.common.files import lock
from cropscout.curation.labels.decisions import CHOICES, Decision, Decisions, editing
from cropscout.curation.screening.issues import Issue, is_open

WORDS = {word: column for column, words in CHOICES.items() for word in words}

_clicks: list[list[Decision]] = []  # the rows as they were before each click


class _Sample(NamedTuple):
    id: str
    file_name: str
    tags: list[str]
    decided: list[str]
    issues: list[str]
    to_do: bool


def sync(dataset: Any) -> None:
    with _in_step(dataset):
        pass


def click(dataset: Any, word: str, ids: Sequence[str]) -> None:
    """Give these samples one of the four words."""
    with _in_step(dataset) as decisions:
        names = dataset.select(ids).values("file_name")
        before = [decisions[name] for name in names]
        for name in names:
            decisions.decide(name, **{WORDS[word]: word})
    _clicks.append(before)


def undo(dataset: Any) -> list[str]:
    """Take back the last click, and name its frames."""
    with _in_step(dataset) as decisions:
        for row in _clicks[-1] if _clicks else []:
            cells = ("decision", "label", "recheck", "by", "when")
            decisions.set(row.file_name, **{cell: getattr(row, cell) for cell in cells})
    return [row.file_name for row in _clicks.pop()] if _clicks else []


def unsaved_tags(dataset: Any) -> dict[str, dict[str, str]]:
    """The cells that tags have changed and the file does not yet have, by file name."""
    return _changes(_samples(dataset))


@contextmanager
def _in_step(dataset: Any) -> Iterator[Decisions]:
    """Save new tags, let the caller decide more, write the file, and only then show it."""
    path = Path(dataset.info["decisions_file"])
    with lock(path):
        samples = _samples(dataset)
        with editing(path, dataset.info["case_clashes"]) as decisions:
            for name, cells in _changes(samples).items():
                decisions.decide(name, **cells)
            yield decisions
        _show(dataset, samples, decisions)


def _samples(dataset: Any) -> list[_Sample]:
    return [_Sample(*row) for row in zip(*dataset.values(list(_Sample._fields)), strict=True)]


def _changes(samples: list[_Sample]) -> dict[str, dict[str, str]]:
    """A newly added word replaces its opposite; a removed one empties its cell."""
    changes = {}
    for sample in samples:
        before, now = set(sample.decided), {_word(tag) for tag in sample.tags}
        cells = {WORDS[word]: "" for word in before - now}
        for column, words in CHOICES.items():
            if len(added := (now - before).intersection(words)) == 1:
                cells[column] = added.pop()
        if cells:
            changes[sample.file_name] = cells
    return changes


def _show(dataset: Any, samples: list[_Sample], decisions: Decisions) -> None:
    batches: dict[tuple[tuple[str, ...], tuple[str, ...], bool], list[str]] = {}
    for sample in samples:
        row = decisions[sample.file_name]
        # A decision in doubt is not shown, so that making it again confirms it.
        words = [] if row.recheck else [word for word in (row.decision, row.label) if word]
        to_do = any(is_open(Issue(sample.file_name, issue, ""), row) for issue in sample.issues)
        tags = {tag for tag in sample.tags if _word(tag) in WORDS}
        if (set(words), words, to_do) != (tags, sample.decided, sample.to_do):
            stale = tuple(sorted(tags.difference(words)))
            batches.setdefault((tuple(words), stale, to_do), []).append(sample.id)
    for (shown, stale, to_do), ids in batches.items():
        selected = dataset.select(ids)
        selected.untag_samples(list(stale))
        selected.tag_samples(list(shown))
        selected.set_values("decided", [list(shown)] * len(ids))
        selected.set_values("to_do", [to_do] * len(ids))


def _word(tag: str) -> str:
    return tag.strip().lower()
