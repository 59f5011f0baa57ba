"""Keeps the App and decisions.csv in step, for tags, buttons and edits to the file alike.

The buttons run in FiftyOne's server and the tags are watched from outside it, so each step holds
the file's lock and keeps no state: a sample's `decided` is what it was last shown from the file.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cropscout.curation.coco import CocoFrames
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import lock, read_json, stamp
from cropscout.curation.common.outputs import Outputs
from cropscout.curation.labels.decisions import CHOICES, Decision, Decisions, editing
from cropscout.curation.labels.frame_names import FrameNames
from cropscout.curation.screening.issues import Issue, is_open

WORDS = {word: column for column, words in CHOICES.items() for word in words}

_clicks: list[dict[int, Decision]] = []  # the rows as they were before each click, by frame id


class _Sample(NamedTuple):
    id: str
    frame_id: int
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
        names = [decisions.names.by_id[each] for each in dataset.select(ids).values("frame_id")]
        before = {decisions.names.id_of(name) or 0: decisions[name] for name in names}
        for name in names:
            decisions.decide(name, **{WORDS[word]: word})
    _clicks.append(before)


def undo(dataset: Any) -> list[str]:
    """Take back the last click, and name its frames."""
    with _in_step(dataset) as decisions:
        rows = {
            decisions.names.by_id[id]: row for click in _clicks[-1:] for id, row in click.items()
        }
        for name, row in rows.items():
            cells = ("decision", "label", "recheck", "by", "when")
            decisions.set(name, **{cell: getattr(row, cell) for cell in cells})
    del _clicks[-1:]
    return list(rows)


def unsaved_tags(dataset: Any) -> dict[str, dict[str, str]]:
    """The cells that tags have changed and the file does not yet have, by file name."""
    return _changes(_samples(dataset))


@contextmanager
def _in_step(dataset: Any) -> Iterator[Decisions]:
    """Save new tags, let the caller decide more, write the file, and only then show it."""
    path = Path(dataset.info["decisions_file"])
    with lock(path):
        Outputs(path.parent).finish()
        names = _names(coco := path.with_name("coco.json"), stamp(coco))
        samples = _follow_renames(dataset, names)
        with editing(path, names) as decisions:
            for name, cells in _changes(samples).items():
                decisions.decide(name, **cells)
            yield decisions
        _show(dataset, samples, decisions)


@lru_cache(1)
def _names(coco_file: Path, _stamp: str) -> FrameNames:
    return FrameNames(read_json(coco_file, CocoFrames))


def _follow_renames(dataset: Any, names: FrameNames) -> list[_Sample]:
    """An import may run while the App is open, and the old path may then show another picture."""
    samples = _samples(dataset)
    if any(each.frame_id not in names.by_id for each in samples):
        raise UserError("coco.json was made afresh while the App was open. Start it again.")
    renamed = [each for each in samples if names.by_id[each.frame_id] != each.file_name]
    for each in renamed:
        sample, name = dataset[each.id], names.by_id[each.frame_id]
        if (path := Path(sample.filepath).as_posix()).endswith(f"/{each.file_name}"):
            moved = path.removesuffix(each.file_name) + name
            sample.filepath = moved if Path(moved).exists() else sample.thumbnail
        sample.file_name = name
        sample.save()
    return _samples(dataset) if renamed else samples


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
