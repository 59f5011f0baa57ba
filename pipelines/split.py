"""`curate build-split`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cropscout.curation.coco import Coco, Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import write_json
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.orientations import orientations_for, parse_augment
from cropscout.curation.splits.assign import (
    TEST,
    TRAIN,
    UNASSIGNED,
    Assignment,
    SplitRequest,
    assign_frames,
)
from cropscout.curation.splits.balancing import Balance, needs_token_metrics, rebalance
from cropscout.curation.splits.export import check_export_folder, export_parts
from cropscout.curation.splits.history import HISTORY, earlier_parts, extended, read_history
from cropscout.curation.splits.overlap import Overlap, check_overlap
from cropscout.curation.splits.plot import draw_split
from cropscout.curation.splits.table import PARTS, SplitRow, groups_file, write_split_rows
from cropscout.pipelines.dataset.screen import (
    duplicate_keys,
    index_frames,
    screen,
    usable_frames,
)
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import SplitOptions
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.settings import SplitSettings
from cropscout.pipelines.store.workspace import Workspace

_PLAIN = SplitOptions.group_by, list(SplitOptions.test), SplitOptions.seed


@dataclass(frozen=True)
class Split:
    """`why_not_flights` says why whole flights were not used.

    `kept` frames have their part from the last split, and `test_to_train` were its test frames.
    `unmatched` are decisions about no known file.
    """

    workspace: Workspace
    rows: list[SplitRow]
    settings: SplitSettings
    overlap: Overlap
    why_not_flights: str
    kept: int
    test_to_train: int
    exported: tuple[Path, int] | None
    open_issues: int
    unmatched: list[str]
    source_has_changed: bool

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def augment(self) -> list[str]:
        return self.settings.augment


@takes(SplitOptions)
def build_split(options: SplitOptions) -> Split:
    """Assign the frames to train, val and test. Rebalancing and augmentation touch train only.

    Frames keep their last parts, but for `reshuffle` or a new `group_by`, `test` or `seed`.
    """
    opened = Workspace(options.workspace)
    check_split_options(options)
    folder = None if options.export is None else Path(options.export).expanduser()
    if folder:
        views = opened.views()
        check_export_folder(folder, [views.folder, *filter(None, [views.second_folder])])
    with opened.writing():
        return _split(opened, options, folder)


def check_split_options(options: SplitOptions) -> None:
    parse_augment(options.augment)
    Balance(options.balance, options.ratio)


def _split(opened: Workspace, options: SplitOptions, folder: Path | None) -> Split:
    augmentations, balancing = (
        parse_augment(options.augment),
        Balance(options.balance, options.ratio),
    )
    track, reshuffle, table = options.track, options.reshuffle, groups_file(str(options.group_by))
    grouping = str(table.resolve() if table else options.group_by), list(options.test), options.seed
    screened = screen(opened, track)  # so that no corrupt frame gets in unseen
    frames, excluded = usable_frames(opened, screened)
    if not any(frame.anomalous for frame in frames):
        raise UserError(
            f"None of the {len(frames):,} usable frames is anomalous, so there is nothing to "
            f"learn. Check the labels and classes with: {hints.import_command(opened)}"
        )
    frame_index = index_frames(opened.coco, frames)
    by_token = _by_token(opened.coco, frames)

    last = opened.split_settings()
    last_grouping = last and (last.group_by, last.test, last.seed)
    if (
        last
        and last_grouping
        and grouping == _PLAIN
        and not reshuffle
        and opened.changed_since(last)
    ):
        grouping = last_grouping  # a plain command after new work only brings the split up to date
    how, globs, seed = grouping
    history, afresh = read_history(opened.split_folder), reshuffle or grouping != last_grouping
    earlier = earlier_parts(history, frames)
    pinned = np.full(len(frames), UNASSIGNED) if afresh else earlier
    assignment = assign_frames(
        frame_index,
        SplitRequest(how, globs, pinned, duplicate_keys(frames, screened), by_token, seed),
    )
    found = excluded | _rows(frames, assignment, balancing.applied(by_token=by_token), seed)
    rows = [found[frame.file_name] for frame in opened.coco.images]
    overlap = check_overlap(frame_index, assignment)

    parts = {part: part_of(opened.coco, rows, part) for part in PARTS}
    write_json(
        opened.split_folder / HISTORY, extended({} if afresh else history, frames, assignment.parts)
    )
    for part, coco in parts.items():
        opened.write_coco(opened.split_folder / f"{part}.json", coco)
    write_split_rows(opened.split_file, rows)
    settings = SplitSettings(
        how,
        globs,
        balancing.how,
        augmentations,
        seed,
        opened.split_inputs(opened.decisions(), how),
        balancing.ratio,
        assignment.method,
        overlap.question,
        by_token,
    )
    write_json(opened.split_settings_file, settings)
    draw_split(opened.split_picture, frame_index, assignment, rows, overlap)
    return Split(
        opened,
        rows,
        settings,
        overlap,
        assignment.why_not_flights,
        int(((pinned != UNASSIGNED) & (pinned == assignment.parts)).sum()),
        int(
            (
                (earlier == TEST) & (assignment.parts != TEST) & (assignment.parts != UNASSIGNED)
            ).sum()
        ),
        (folder, _export(opened, folder, parts, found, settings, track)) if folder else None,
        len(screened.open_issues),
        screened.unmatched,
        opened.source_has_changed(),
    )


def _by_token(coco: Coco, frames: Sequence[Frame]) -> bool:
    drawn = {each.image_id for each in coco.annotations if each.anomaly}
    anomalous = [bool(frame.anomalous) for frame in frames]
    by_token = needs_token_metrics(anomalous, [frame.id in drawn for frame in frames])
    if all(anomalous) and not by_token:
        raise UserError(
            f"All {len(frames):,} usable frames are anomalous, and none has a shape, so nothing "
            "shows normal ground. Label normal frames too, or draw the anomalies."
        )
    return by_token


def _rows(
    frames: Sequence[Frame], assignment: Assignment, balance: Balance, seed: int
) -> dict[str, SplitRow]:
    training = np.flatnonzero(assignment.parts == TRAIN).tolist()
    copies = (assignment.parts != UNASSIGNED).astype(int)
    copies[training] = rebalance([bool(frames[at].anomalous) for at in training], balance, seed)
    return {
        frame.file_name: SplitRow(
            frame.file_name,
            frame.anomalous,
            assignment.groups[index],
            (*PARTS, "excluded")[assignment.parts[index]],
            int(copies[index]),
            assignment.reasons.get(index, "" if copies[index] else "undersampled"),
        )
        for index, frame in enumerate(frames)
    }


def _export(
    workspace: Workspace,
    folder: Path,
    parts: Mapping[str, Coco],
    rows: Mapping[str, SplitRow],
    settings: SplitSettings,
    track: Track,
) -> int:
    copies = {}
    for frame in parts["train"].images:
        count = rows[frame.file_name].copies
        different = orientations_for(frame.fingerprint, count, settings.augment, settings.seed)
        copies[frame.file_name] = list(itertools.islice(itertools.cycle(different), count))
    return export_parts(folder, parts, copies, workspace.views(), track)


def part_of(coco: Coco, rows: Sequence[SplitRow], part: str) -> Coco:
    """One part's frames as people have decided them: a normal frame has no anomaly shapes."""
    classes = {
        each.file_name: each.anomalous for each in rows if each.split == part and each.copies
    }
    subset = coco.subset(classes)
    frames = [
        replace(frame, anomalous=classes[frame.file_name], undecided_because="")
        for frame in subset.images
    ]
    normal = {frame.id for frame in frames if not frame.anomalous}
    kept = [each for each in subset.annotations if not (each.anomaly and each.image_id in normal)]
    return replace(subset, images=frames, annotations=kept)
