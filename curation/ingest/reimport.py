"""Follows frames from one import to the next, so that their ids and decisions stay with them."""

import itertools
import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from cropscout.curation.coco import Category, Coco, Frame
from cropscout.curation.common.files import fold
from cropscout.curation.labels.votes import Labelled

# From the surest way of recognising a frame to the least sure.
_IDENTITIES: tuple[Callable[[Frame], Hashable], ...] = (
    lambda frame: (frame.fingerprint, frame.file_name),
    lambda frame: (frame.fingerprint, frame.label_digest, posixpath.basename(frame.file_name)),
    lambda frame: (frame.fingerprint, frame.label_digest),
    lambda frame: frame.fingerprint,
    lambda frame: frame.file_name,
)


@dataclass
class Changes:
    """All by today's file names; `renamed` maps the old name to it."""

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    new_picture: list[str] = field(default_factory=list)
    new_label: list[str] = field(default_factory=list)
    new_class: list[str] = field(default_factory=list)

    @property
    def changed(self) -> set[str]:
        return {*self.new_picture, *self.new_label, *self.new_class}


def carry_over(
    previous: Coco, assembled: Sequence[tuple[Frame, list[Labelled]]], spellings: Mapping[str, str]
) -> tuple[Coco, Changes]:
    """Number the new frames, categories and annotations, keeping the ids of known ones."""
    frames = [frame for frame, _ in assembled]
    known = previous.images + previous.removed
    matches = _match(known, frames)
    present_before = {frame.id for frame in previous.images}
    fresh_ids, changes = _after([frame.id for frame in known]), Changes()
    for frame in frames:
        name, old = frame.file_name, matches.get(frame.file_name)
        frame.id = old.id if old else next(fresh_ids)
        if frame.id not in present_before:
            changes.added.append(name)
        if old is None:
            continue
        if old.file_name != name:
            changes.renamed[old.file_name] = name
        if old.fingerprint != frame.fingerprint:
            changes.new_picture.append(name)
        if old.label_digest != frame.label_digest:
            changes.new_label.append(name)
        if old.anomalous != frame.anomalous:
            changes.new_class.append(name)
    present = {frame.id for frame in frames}
    changes.removed = [frame.file_name for frame in previous.images if frame.id not in present]

    coco = Coco(images=frames, removed=[frame for frame in known if frame.id not in present])
    _number_annotations(previous, coco, assembled, spellings)
    return coco, changes


def _match(known: list[Frame], frames: list[Frame]) -> dict[str, Frame]:
    matches: dict[str, Frame] = {}
    for identity in _IDENTITIES:
        waiting = defaultdict[Hashable, deque[Frame]](deque)
        for old in known:
            waiting[identity(old)].append(old)
        for frame in frames:
            if same := waiting.get(identity(frame)):
                matches[frame.file_name] = same.popleft()
        known = [old for same in waiting.values() for old in same]
        frames = [frame for frame in frames if frame.file_name not in matches]
    return matches


def _number_annotations(
    previous: Coco,
    coco: Coco,
    assembled: Sequence[tuple[Frame, list[Labelled]]],
    spellings: Mapping[str, str],
) -> None:
    old_categories = {fold(each.name): each.id for each in previous.categories}
    fresh_ids = _after(list(old_categories.values()))
    labels = {label for _, shapes in assembled for label, _ in shapes}
    ids = {
        name: old_categories.get(name) or next(fresh_ids) for name in sorted({*map(fold, labels)})
    }
    coco.categories = [
        Category(ids[name], spellings[name]) for name in sorted(ids, key=ids.__getitem__)
    ]

    old_ids = defaultdict(list)
    for each in reversed(previous.annotations):
        old_ids[each.image_id, each.category_id, *each.bbox].append(each.id)
    fresh_ids = _after([each.id for each in previous.annotations])
    for frame, shapes in assembled:
        for label, each in shapes:
            each.image_id, each.category_id = frame.id, ids[fold(label)]
            same = old_ids.get((frame.id, each.category_id, *each.bbox))
            each.id = same.pop() if same else next(fresh_ids)
            coco.annotations.append(each)


def _after(ids: list[int]) -> "itertools.count[int]":
    """Ids start at 1, because pycocotools scores an id of 0 as no match."""
    return itertools.count(max(ids, default=0) + 1)
