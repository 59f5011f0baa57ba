"""Follows frames from one import to the next, so that their ids and decisions stay with them."""

import itertools
import posixpath
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from cropscout.curation.coco import Category, Coco, Frame
from cropscout.curation.common.files import fold
from cropscout.curation.labels.votes import Labelled

# A frame is its picture. Names and labels only tell the copies of one picture apart.
_IDENTITIES: tuple[Callable[[Frame], Hashable], ...] = (
    lambda frame: (frame.fingerprint, frame.file_name),
    lambda frame: (frame.fingerprint, frame.label_digest, posixpath.basename(frame.file_name)),
    lambda frame: (frame.fingerprint, frame.label_digest),
    lambda frame: frame.fingerprint,
)
Likeness = Literal["same", "turned", "other"]


class Evidence(Protocol):
    """About a frame that has the name which another picture had."""

    def likeness(self, old: Frame, new: Frame) -> Likeness: ...

    def labelled_since(self, new: Frame) -> bool:
        """Whether a label file of it was saved after the last import."""


@dataclass
class Changes:
    """All by today's file names; `renamed` maps the old name to it."""

    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    new_picture: list[str] = field(default_factory=list)
    new_label: list[str] = field(default_factory=list)
    new_class: list[str] = field(default_factory=list)  # or other shapes of it are anomalies
    turned_normal: int = 0

    @property
    def changed(self) -> set[str]:
        return {*self.new_picture, *self.new_label, *self.new_class}


def carry_over(
    previous: Coco,
    assembled: Sequence[tuple[Frame, list[Labelled]]],
    spellings: Mapping[str, str],
    evidence: Evidence,
) -> tuple[Coco, Changes]:
    """Number the new frames, categories and annotations, keeping the ids of known ones."""
    frames = [frame for frame, _ in assembled]
    known = previous.images + previous.removed
    matches = _match(known, frames)
    drawn = {frame.file_name for frame, shapes in assembled if shapes}
    _follow_names(previous.images, frames, matches, drawn, evidence)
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
        frame.earlier_fingerprints = [
            each for each in old.fingerprints if each != frame.fingerprint
        ]
        frame.draft_of = frame.draft_of or old.draft_of
        if old.pixels_key != frame.pixels_key or frame.label_drawn_on not in (
            "",
            old.label_drawn_on,
        ):
            changes.new_picture.append(name)
        if old.label_digest != frame.label_digest:
            changes.new_label.append(name)
    present = {frame.id for frame in frames}
    changes.removed = [frame.file_name for frame in previous.images if frame.id not in present]

    coco = Coco(images=frames, removed=[frame for frame in known if frame.id not in present])
    _number_annotations(previous, coco, assembled, spellings)
    before, after = _anomalies(previous), _anomalies(coco)
    for frame in frames:
        if (old := matches.get(frame.file_name)) and (
            old.anomalous != frame.anomalous
            or (frame.id in present_before and before[frame.id] != after[frame.id])
        ):
            changes.new_class.append(frame.file_name)
            changes.turned_normal += bool(old.anomalous) and frame.anomalous is False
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


def _follow_names(
    before: Sequence[Frame],
    frames: Sequence[Frame],
    matches: dict[str, Frame],
    drawn: Collection[str],
    evidence: Evidence,
) -> None:
    """Match edited pictures too, and note the labels that have stayed while a picture changed."""
    holders, taken = (
        {each.file_name: each for each in before},
        {id(old) for old in matches.values()},
    )
    for frame in frames:
        name = frame.file_name
        old, holder = matches.get(name), holders.get(name)
        likeness: Likeness = "other"
        if old:
            likeness = "same" if old.orientation == frame.orientation else "turned"
        elif holder and id(holder) not in taken:
            likeness = evidence.likeness(holder, frame)
            if likeness != "other":
                old = matches[name] = holder

        if not frame.label_files:
            continue
        if old and old.label_digest == frame.label_digest:
            moved = likeness == "turned" and name in drawn
            drawn_on = old.label_drawn_on or old.pixels_key * moved
        elif holder and holder.label_digest == frame.label_digest:
            stayed = old is not None or not evidence.labelled_since(frame)
            drawn_on = (holder.label_drawn_on or holder.pixels_key) * stayed
        else:
            continue
        frame.label_drawn_on = drawn_on * (drawn_on != frame.pixels_key)


def _anomalies(coco: Coco) -> Counter[int]:
    return Counter(each.image_id for each in coco.annotations if each.anomaly)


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
