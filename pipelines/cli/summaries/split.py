"""The summary of `curate build-split`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cropscout.curation.common.text import SOURCE_CHANGED, count, in_force, some, tally, unmatched
from cropscout.curation.splits.table import PARTS, QUESTIONS, SHARES
from cropscout.pipelines.store import hints

if TYPE_CHECKING:
    from cropscout.pipelines.export_dataset import ExportedDataset
    from cropscout.pipelines.split import Split

_METHODS = {
    "folder": "whole folders",
    "flight": "whole flights, from the capture times and cameras",
    "series": "whole series of file names",
    "date": "whole days",
    "field": "whole fields, each with all its flights",
    "table": "the table's groups",
    "pattern": "the groups that the regular expression finds",
    "ground": "cuts across the ground, with a buffer between the parts",
    "tiles": "blocks of neighbouring tiles, with a gap between the parts",
    "sequence": "runs of neighbouring frames, with a gap between the parts",
}
_CUT_BY = {"ground": "area", "tiles": "area", "sequence": "the order of its frames"}
_OFF_SHARE = 1.6  # times too many or too few


def split(done: Split) -> Iterator[str]:
    yield f"Split into {done.workspace.split_file} by {_METHODS[done.method]}."
    if done.why_not_flights:
        yield f"  {done.why_not_flights}, so it is split by {_CUT_BY[done.method]}."
    yield from _parts(done)
    yield from _balance(done)
    excluded = (row.reason for row in done.rows if row.split == "excluded")
    reasons = Counter(reason.partition(":")[0].partition(" as ")[0] for reason in excluded)
    if reasons:
        yield f"  Excluded: {tally(reasons)}"
    yield from _overlap(done)
    if done.kept:
        yield f"  Kept from the last split: the parts of {count(done.kept, 'frame')}."
    if done.test_to_train:
        yield (
            f"  This is a new split: {count(done.test_to_train, 'frame')} of the last test set "
            "will be trained on. Do not compare figures across the two."
        )
    if done.open_issues:
        review = hints.command(done.workspace, "review-outliers")
        yield f"  Still open: {count(done.open_issues, 'issue')}. See: {review}"
    yield from unmatched(done.unmatched)
    if done.source_has_changed:
        yield SOURCE_CHANGED
    yield in_force(done.in_force)
    yield f"  Picture: {done.workspace.split_picture}"
    if done.exported:
        yield f"  Exported {count(done.exported[1], 'image')} to {done.exported[0]}"


def _parts(done: Split) -> Iterator[str]:
    yield "         anomalous  normal  share  groups"
    used, notes, uneven = sum(row.split in PARTS for row in done.rows), [], False
    for part, wanted in zip(PARTS, SHARES, strict=True):
        rows = [row for row in done.rows if row.split == part]
        classes, share = Counter(row.anomalous for row in rows), len(rows) / used
        groups = some(dict.fromkeys(row.group for row in rows), 4)
        yield f"  {part:<5}  {classes[True]:>9,}  {classes[False]:>6,}  {share:>5.0%}  {groups}"
        uneven |= not wanted / _OFF_SHARE <= share <= wanted * _OFF_SHARE
        notes += [
            f"  {part} has no {name} frame, because too few separate places show any. Its figures "
            f"will say little: label {name} frames in more flights."
            for name, key in (("anomalous", True), ("normal", False))
            if not classes[key] and not done.settings.by_token
        ]
    yield from notes
    if uneven and not done.settings.test:
        cause = "each part needs both classes, and whole groups or a buffer around it"
        cure = (
            "Frames keep their parts; --reshuffle assigns them again"
            if done.kept
            else "More flights even them out"
        )
        yield f"  The shares are not 70%, 15% and 15%, since {cause}. {cure}."


def _balance(done: Split) -> Iterator[str]:
    copies, settings = Counter[bool | None](), done.settings
    for row in done.rows:
        copies[row.anomalous] += row.copies * (row.split == "train")
    yield (
        f"  Train is drawn as {copies[True]:,} anomalous and {copies[False]:,} normal; "
        f"augmentation: {', '.join(done.augment) or 'none'}."
    )
    few, many = sorted([copies[True], copies[False]])
    if settings.by_token:
        yield (
            "  Nearly every frame is anomalous, so the threshold and figures will be by token, "
            "and the few normal frames are not copied."
        )
    elif settings.balance != "none" and few < settings.ratio * many - 1:
        most = max(row.copies for row in done.rows)
        yield (
            f"  That is still uneven: a frame gets {most} copies at most, or it would be learnt by "
            "heart. Label more of the rarer class."
        )


def _overlap(done: Split) -> Iterator[str]:
    overlap = done.overlap
    yield f"  Sharing ground with train: {overlap.val:,} val and {overlap.test:,} test frames."
    if overlap.unmatched:
        yield (
            f"  No position, and no overlap found with any other frame: {overlap.unmatched:,}. "
            "A sliver of shared ground cannot be seen."
        )
    if overlap.assumed:
        yield (
            f"  Footprints are assumed for {count(overlap.assumed, 'frame')} without a height, "
            "heading or field of view."
        )
    yield f"  Test is {QUESTIONS[overlap.question]}."
    if overlap.test:
        yield "  To test on ground that training never saw, use --group-by auto, field or ground."


def exported_dataset(done: ExportedDataset) -> Iterator[str]:
    parts = ", ".join(f"{frames:,} {part}" for part, frames in done.frames.items())
    yield f"Exported {count(sum(done.frames.values()), 'frame')} to {done.folder}: {parts}."
    if done.flagged_left_out:
        yield (
            "  Left out, since YOLO cannot say that a frame without a shape is anomalous: "
            f"{count(done.flagged_left_out, 'frame')}."
        )
    if done.ignored_as_normal:
        yield (
            "  YOLO cannot ignore ground, so __ignore__ is background in "
            f"{count(done.ignored_as_normal, 'frame')}."
        )
