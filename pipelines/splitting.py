"""`curate build-split`."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from curation.classes import ANOMALOUS_NAMES, NORMAL_NAMES
from curation.coco import Coco
from curation.errors import UserError
from curation.files import fold, write_json
from curation.flags import by_frame, exclusion
from curation.groups import group_frames
from curation.orientations import parse_augment
from curation.parallel import Track, untracked
from curation.split_table import PARTS, Place, write_places
from curation.splits import split_frames
from pipelines import defaults
from pipelines.reviewing import screen
from pipelines.workspace import SplitSettings, StrPath, Workspace, as_list


@dataclass(frozen=True)
class Split:
    """`method` is how the frames were grouped; `unmatched` are decisions about no known file."""

    workspace: Workspace
    places: list[Place]
    method: str
    augment: list[str]
    open_flags: int
    unmatched: list[str]
    source_has_changed: bool


def build_split(
    workspace: StrPath = defaults.WORKSPACE,
    *,
    group_by: str = "auto",
    test: Sequence[str] = (),
    balance: str = "over",
    augment: str = "all",
    seed: int = 0,
    track: Track = untracked,
) -> Split:
    """Deal whole flights to train, val and test. Rebalancing and augmentation touch train only."""
    opened, augmentations = Workspace(workspace), parse_augment(augment)
    screened = screen(opened, track)  # so that no corrupt frame gets in unseen
    coco, decisions, flags = opened.coco, opened.decisions(), by_frame(screened.flags)

    classes, excluded = {}, {}
    for frame in coco.images:
        name = frame.file_name
        reason = exclusion(frame, flags[name], decisions[name])
        if opened.settings.second_view and not frame.second_view:
            reason = reason or "no second view"
        if reason:
            excluded[name] = Place(
                name, decisions[name].anomalous(frame), "", "excluded", 0, reason
            )
        else:
            classes[name] = bool(decisions[name].anomalous(frame))
    if not any(classes.values()):
        raise UserError(
            f"None of the {len(classes):,} usable frames is anomalous, so there is nothing to "
            f"learn. Check the labels and classes with: {opened.import_command()}"
        )

    label_names = {fold(category.name) for category in coco.categories}
    grouping = group_frames(list(classes), group_by, NORMAL_NAMES | ANOMALOUS_NAMES | label_names)
    pictures = {frame.file_name: frame.fingerprint for frame in coco.images}
    pictures |= {name: pictures[names[0]] for names in screened.duplicates for name in names}
    globs = as_list(test)
    dealt = split_frames(classes, pictures, grouping, test_globs=globs, balance=balance, seed=seed)
    found = excluded | {place.file_name: place for place in dealt}
    places = [found[frame.file_name] for frame in coco.images]

    for part in PARTS:
        opened.write_coco(opened.split_folder / f"{part}.json", part_of(coco, places, part))
    write_places(opened.split_file, places)
    settings = SplitSettings(
        group_by, globs, balance, augmentations, seed, opened.split_inputs(decisions)
    )
    write_json(opened.split_settings_file, settings)

    return Split(
        opened,
        places,
        grouping.method,
        augmentations,
        len(screened.open_flags),
        screened.unmatched,
        opened.source_has_changed(),
    )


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
