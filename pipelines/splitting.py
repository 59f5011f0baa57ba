"""`curate build-split`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from curation.classes import ANOMALOUS_NAMES, NORMAL_NAMES
from curation.coco import Coco, Frame
from curation.errors import UserError
from curation.export import check_export_folder, export_parts
from curation.files import fold, write_json
from curation.flags import by_frame, exclusion
from curation.orientations import orientations_for, parse_augment
from curation.parallel import Track, untracked
from curation.splits.balancing import Balance, needs_regions, rebalance
from curation.splits.history import HISTORY, earlier_parts, extended, read_history
from curation.splits.overlap import Overlap, check_overlap
from curation.splits.picture import draw_split
from curation.splits.placing import NOWHERE, TEST, TRAIN, Placing, Request, place_frames
from curation.splits.table import PARTS, Place, groups_file, write_places
from curation.splits.whereabouts import Whereabouts
from pipelines import defaults
from pipelines.reviewing import Screened, screen
from pipelines.workspace import SplitSettings, StrPath, Workspace, as_list

_PLAIN: tuple[str, list[str], int] = ("auto", [], 0)


@dataclass(frozen=True)
class Split:
    """`passed_over` says why whole flights were not dealt.

    `kept` frames have their place from the last split, and `test_to_train` were its test frames.
    `unmatched` are decisions about no known file.
    """

    workspace: Workspace
    places: list[Place]
    settings: SplitSettings
    overlap: Overlap
    passed_over: str
    kept: int
    test_to_train: int
    exported: tuple[Path, int] | None
    open_flags: int
    unmatched: list[str]
    source_has_changed: bool

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def augment(self) -> list[str]:
        return self.settings.augment


def build_split(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    group_by: StrPath = "auto",
    test: Sequence[str] = (),
    balance: str = "over",
    ratio: float = 1.0,
    augment: str = "all",
    seed: int = 0,
    reshuffle: bool = False,
    export: StrPath | None = None,
    track: Track = untracked,
) -> Split:
    """Place the frames in train, val and test. Rebalancing and augmentation touch train only.

    Frames keep their last places, but for `reshuffle` or a new `group_by`, `test` or `seed`.
    """
    opened = Workspace(workspace)
    augmentations, balancing = parse_augment(augment), Balance(balance, ratio)
    folder = None if export is None else Path(export).expanduser()
    if folder:
        views = opened.views()
        check_export_folder(folder, [views.folder, *filter(None, [views.second_folder])])
    table = groups_file(str(group_by))
    dealing = str(table.resolve() if table else group_by), as_list(test), seed
    with opened.writing():
        return _split(opened, dealing, balancing, augmentations, reshuffle, folder, track)


def _split(
    opened: Workspace,
    dealing: tuple[str, list[str], int],
    balancing: Balance,
    augmentations: list[str],
    reshuffle: bool,
    folder: Path | None,
    track: Track,
) -> Split:
    screened = screen(opened, track)  # so that no corrupt frame gets in unseen
    frames, excluded = usable_frames(opened, screened)
    if not any(frame.anomalous for frame in frames):
        raise UserError(
            f"None of the {len(frames):,} usable frames is anomalous, so there is nothing to "
            f"learn. Check the labels and classes with: {opened.import_command()}"
        )
    where = whereabouts(opened.coco, frames)
    by_region = _by_region(opened.coco, frames)

    last = opened.split_settings()
    last_dealing = last and (last.group_by, last.test, last.seed)
    if last and last_dealing and dealing == _PLAIN and not reshuffle and opened.changed_since(last):
        dealing = last_dealing  # a plain command after new work only brings the split up to date
    how, globs, seed = dealing
    history, afresh = read_history(opened.split_folder), reshuffle or dealing != last_dealing
    earlier = earlier_parts(history, frames)
    pinned = np.full(len(frames), NOWHERE) if afresh else earlier
    placing = place_frames(
        where, Request(how, globs, pinned, pictures_of(frames, screened), by_region, seed)
    )
    found = excluded | _places(frames, placing, balancing.applied(by_region=by_region), seed)
    places = [found[frame.file_name] for frame in opened.coco.images]
    overlap = check_overlap(where, placing)

    parts = {part: part_of(opened.coco, places, part) for part in PARTS}
    write_json(
        opened.split_folder / HISTORY, extended({} if afresh else history, frames, placing.parts)
    )
    for part, coco in parts.items():
        opened.write_coco(opened.split_folder / f"{part}.json", coco)
    write_places(opened.split_file, places)
    settings = SplitSettings(
        how,
        globs,
        balancing.how,
        augmentations,
        seed,
        opened.split_inputs(opened.decisions(), how),
        balancing.ratio,
        placing.method,
        overlap.question,
        by_region,
    )
    write_json(opened.split_settings_file, settings)
    draw_split(opened.split_picture, where, placing, places, overlap)
    return Split(
        opened,
        places,
        settings,
        overlap,
        placing.passed_over,
        int(((pinned != NOWHERE) & (pinned == placing.parts)).sum()),
        int(((earlier == TEST) & (placing.parts != TEST) & (placing.parts != NOWHERE)).sum()),
        (folder, _export(opened, folder, parts, found, settings, track)) if folder else None,
        len(screened.open_flags),
        screened.unmatched,
        opened.source_has_changed(),
    )


def whereabouts(coco: Coco, frames: Sequence[Frame]) -> Whereabouts:
    labels = {fold(category.name) for category in coco.categories}
    return Whereabouts(frames, NORMAL_NAMES | ANOMALOUS_NAMES | labels)


def pictures_of(frames: Sequence[Frame], screened: Screened) -> list[str]:
    """A value for each frame that it shares with its duplicates."""
    firsts = {name: names[0] for names in screened.duplicates for name in names}
    return [firsts.get(frame.file_name, frame.fingerprint) for frame in frames]


def usable_frames(workspace: Workspace, screened: Screened) -> tuple[list[Frame], dict[str, Place]]:
    """The frames to place, with people's classes, and the rows of the others."""
    decisions, flags = workspace.decisions(), by_frame(screened.flags)
    frames, excluded = [], {}
    for frame in workspace.coco.images:
        name = frame.file_name
        anomalous = decisions[name].anomalous(frame)
        reason = exclusion(frame, flags[name], decisions[name])
        if workspace.settings.second_view and not frame.second_view:
            reason = reason or "no second view"
        if reason:
            excluded[name] = Place(name, anomalous, "", "excluded", 0, reason)
        else:
            frames.append(replace(frame, anomalous=anomalous))
    return frames, excluded


def _by_region(coco: Coco, frames: Sequence[Frame]) -> bool:
    drawn = {each.image_id for each in coco.annotations if each.anomaly}
    anomalous = [bool(frame.anomalous) for frame in frames]
    by_region = needs_regions(anomalous, [frame.id in drawn for frame in frames])
    if all(anomalous) and not by_region:
        raise UserError(
            f"All {len(frames):,} usable frames are anomalous, and none has a shape, so nothing "
            "shows normal ground. Label normal frames too, or draw the anomalies."
        )
    return by_region


def _places(
    frames: Sequence[Frame], placing: Placing, balance: Balance, seed: int
) -> dict[str, Place]:
    training = np.flatnonzero(placing.parts == TRAIN).tolist()
    copies = (placing.parts != NOWHERE).astype(int)
    copies[training] = rebalance([bool(frames[at].anomalous) for at in training], balance, seed)
    return {
        frame.file_name: Place(
            frame.file_name,
            frame.anomalous,
            placing.groups[index],
            (*PARTS, "excluded")[placing.parts[index]],
            int(copies[index]),
            placing.reasons.get(index, "" if copies[index] else "undersampled"),
        )
        for index, frame in enumerate(frames)
    }


def _export(
    workspace: Workspace,
    folder: Path,
    parts: Mapping[str, Coco],
    places: Mapping[str, Place],
    settings: SplitSettings,
    track: Track,
) -> int:
    copies = {}
    for frame in parts["train"].images:
        count = places[frame.file_name].copies
        different = orientations_for(frame.fingerprint, count, settings.augment, settings.seed)
        copies[frame.file_name] = list(itertools.islice(itertools.cycle(different), count))
    return export_parts(folder, parts, copies, workspace.views(), track)


def part_of(coco: Coco, places: Sequence[Place], part: str) -> Coco:
    """One part's frames as people have decided them: a normal frame has no anomaly shapes."""
    classes = {
        each.file_name: each.anomalous for each in places if each.split == part and each.copies
    }
    subset = coco.subset(classes)
    frames = [
        replace(frame, anomalous=classes[frame.file_name], undecided_because="")
        for frame in subset.images
    ]
    normal = {frame.id for frame in frames if not frame.anomalous}
    kept = [each for each in subset.annotations if not (each.anomaly and each.image_id in normal)]
    return replace(subset, images=frames, annotations=kept)
