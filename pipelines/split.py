"""`curate build-split`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cropscout.curation.coco import Coco, Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import file_digest, write_json
from cropscout.curation.common.outputs import Outputs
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
from cropscout.curation.splits.export import export_folder, export_parts
from cropscout.curation.splits.history import HISTORY, earlier_parts, extended, read_history
from cropscout.curation.splits.overlap import Overlap, check_overlap
from cropscout.curation.splits.plot import draw_split
from cropscout.curation.splits.table import PARTS, SplitRow, groups_file, write_split_rows
from cropscout.pipelines.dataset.index import index_frames
from cropscout.pipelines.dataset.screen import (
    duplicate_keys,
    screen,
    usable_frames,
)
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import SplitOptions
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.settings import SplitSettings
from cropscout.pipelines.store.workspace import Workspace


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
    def in_force(self) -> list[str]:
        return self.settings.as_typed()

    @property
    def augment(self) -> list[str]:
        return self.settings.augment


@takes(SplitOptions)
def build_split(options: SplitOptions) -> Split:
    """Assign the frames to train, val and test. Rebalancing and augmentation touch train only.

    Options that are not given are the last split's. Frames keep their parts. With another
    `group_by` or `seed` only test frames do, and with `reshuffle` or another `test` none.
    """
    check_split_options(options)
    with Workspace(options.workspace).writing():
        return _split(Workspace(options.workspace), options)


def check_split_options(options: SplitOptions) -> None:
    parse_augment(options.augment)
    Balance(options.balance, options.ratio)


def _split(opened: Workspace, options: SplitOptions) -> Split:
    last, track = opened.split_settings(), options.track
    options = options.over(last.options() if last and not options.forget_rules else {})
    table = groups_file(str(options.group_by))
    how, globs, seed = (
        str(table.resolve() if table else options.group_by),
        list(options.test),
        options.seed,
    )
    opened.require_unedited_split()
    export = None
    if options.export is not None:
        views = opened.views()
        sources = [views.folder, *filter(None, [views.second_folder])]
        export = export_folder(Path(options.export).expanduser(), sources)
    screened = screen(opened, track)  # so that no corrupt frame gets in unseen
    frames, excluded = usable_frames(opened, screened)
    if not any(frame.anomalous for frame in frames):
        raise UserError(
            f"None of the {len(frames):,} usable frames is anomalous, so there is nothing to "
            f"learn. Check the labels and classes with: {hints.import_command(opened)}"
        )
    frame_index = index_frames(opened, frames, track)
    by_token = _by_token(opened.coco, frames)

    history, signatures = read_history(opened.split_folder), opened.signatures()
    earlier = earlier_parts(history, frames, signatures)
    # Only asking for a new test set lets the old one be trained on.
    if options.reshuffle or (globs and (not last or globs != last.test)):
        history = {}
    elif last and (how, seed) != (last.group_by, last.seed):
        history = {key: part for key, part in history.items() if part == PARTS[TEST]}
    pinned = earlier_parts(history, frames, signatures)
    request = SplitRequest(how, globs, pinned, duplicate_keys(frames, screened), by_token, seed)
    assignment = assign_frames(frame_index, request)
    balance = Balance(options.balance, options.ratio)
    found = excluded | _rows(frames, assignment, balance.applied(by_token=by_token), seed)
    rows = [found[frame.file_name] for frame in opened.coco.images]
    overlap = check_overlap(frame_index, assignment)

    parts = {part: part_of(opened.coco, rows, part) for part in PARTS}
    built_from = opened.split_inputs(screened.decisions, how)
    with opened.outputs.update() as update:
        write_split_rows(table_file := update.path(opened.name_of(opened.split_file)), rows)
        built_from[table_file.name] = file_digest(table_file)
        settings = SplitSettings(
            how,
            globs,
            balance.how,
            parse_augment(options.augment),
            seed,
            dict(sorted(built_from.items())),
            balance.ratio,
            assignment.method,
            overlap.question,
            by_token,
            pictures_checked=True,
        )
        write_json(update.amend(opened.name_of(opened.split_settings_file)), settings)
        write_json(
            update.amend(opened.name_of(opened.split_folder / HISTORY)),
            extended(history, frames, assignment.parts),
        )
        for part, coco in parts.items():
            opened.write_coco(table_file.with_name(f"{part}.json"), coco)
        draw_split(
            table_file.with_name(opened.split_picture.name), frame_index, assignment, rows, overlap
        )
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
        (export.folder, _export(opened, export, parts, found, settings, track)) if export else None,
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
    outputs: Outputs,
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
    return export_parts(outputs, parts, copies, workspace.views(), track)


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
