"""Frames as a FiftyOne data set, and its tags as decisions.

Importing this module loads FiftyOne, which must already have been pointed at a private database.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import fiftyone as fo
import numpy as np

from curation.coco import Annotation, Coco, Frame
from curation.decisions import CHOICES, Decision, editing
from curation.flags import Flag

_WORDS = {word: column for column, words in CHOICES.items() for word in words}
_CLASS_NAMES = {True: "anomalous", False: "normal", None: "undecided"}


def build_dataset(
    coco: Coco, flags: Mapping[str, Sequence[Flag]], media: Mapping[int, tuple[Path, Path]]
) -> fo.Dataset:
    """`media` has each frame's picture for the viewer and its thumbnail for the grid, by id."""
    categories = {category.id: category.name for category in coco.categories}
    annotations = coco.annotations_by_frame()
    samples = []
    for frame in coco.images:
        picture, thumbnail = media[frame.id]
        own = flags.get(frame.file_name, [])
        outlines = [_outline(each, categories, frame) for each in annotations[frame.id]]
        samples.append(
            fo.Sample(
                filepath=str(picture),
                metadata=fo.ImageMetadata(width=frame.width, height=frame.height),
                thumbnail=str(thumbnail),
                file_name=frame.file_name,
                flags=[flag.flag for flag in own],
                reason="; ".join(flag.detail for flag in own),
                labelled_as=_CLASS_NAMES[frame.anomalous],
                shapes=fo.Polylines(polylines=outlines),
            )
        )
    dataset = fo.Dataset("cropscout")
    dataset.add_sample_field("flags", fo.ListField, subfield=fo.StringField)
    dataset.add_samples(samples, progress=False)
    dataset.app_config.media_fields = ["filepath", "thumbnail"]
    dataset.app_config.grid_media_field = "thumbnail"
    dataset.app_config.active_fields = fo.core.odm.dataset.ActiveFields(
        paths=["flags", "file_name", "shapes"], exclude=False
    )
    group = fo.SidebarGroupDocument
    dataset.app_config.sidebar_groups = [
        group(name="tags", paths=["tags", "_label_tags"]),
        group(name="review", paths=["file_name", "reason", "flags", "labelled_as", "shapes"]),
        group(name="primitives", paths=["filepath", "thumbnail"], expanded=False),
    ]
    dataset.app_config.color_scheme = fo.ColorScheme(color_by="value")
    dataset.save()
    for name in sorted({flag.flag for own in flags.values() for flag in own}):
        dataset.save_view(name, dataset.match(fo.ViewField("flags").contains(name)))
    return dataset


def _outline(annotation: Annotation, categories: Mapping[int, str], frame: Frame) -> fo.Polyline:
    rings = [np.reshape(polygon, (-1, 2)) / frame.size_wh for polygon in annotation.polygons()]
    points = [ring.tolist() for ring in rings]
    return fo.Polyline(label=categories[annotation.category_id], points=points, closed=True)


class TagSync:
    """Keeps the tags keep, drop, normal and anomalous in step with decisions.csv, both ways."""

    def __init__(self, dataset: fo.Dataset, decisions_file: Path) -> None:
        self._dataset = dataset
        self._file = decisions_file
        self._ids = dict(zip(*dataset.values(["file_name", "id"]), strict=True))
        self._shown: dict[str, set[str]] = {name: set() for name in self._ids}

    def step(self) -> list[Decision]:
        """Save what was tagged since the last step, show the file's state, and return the saves."""
        rows = zip(*self._dataset.values(["file_name", "tags"]), strict=True)
        tagged = {name: {tag for tag in tags if _word(tag) in _WORDS} for name, tags in rows}
        saved = []
        with editing(self._file) as decisions:
            for name, tags in tagged.items():
                if cells := _cells(self._shown[name], tags):
                    decisions.set(name, **cells, recheck="")
                    saved.append(decisions[name])
        for name, tags in tagged.items():
            row = decisions[name]
            # A decision in doubt shows no tag, so that tagging it again confirms it.
            wanted = set() if row.recheck else {row.decision, row.label} - {""}
            if wanted != tags:
                sample = self._dataset.select(self._ids[name])
                sample.untag_samples(list(tags - wanted))
                sample.tag_samples(list(wanted - tags))
            self._shown[name] = wanted
        return saved


def _cells(before: set[str], now: set[str]) -> dict[str, str]:
    """A newly added word replaces its opposite; a removed one empties its cell."""
    cells = {_WORDS[word]: "" for word in before - now}
    added = {_word(tag) for tag in now - before}
    for column, words in CHOICES.items():
        if len(chosen := added.intersection(words)) == 1:
            cells[column] = chosen.pop()
    return cells


def _word(tag: str) -> str:
    return tag.strip().lower()
