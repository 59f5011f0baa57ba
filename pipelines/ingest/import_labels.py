"""`curate import-labelme`, and the imports of other formats."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cropscout.curation.coco import Coco, Frame, Renaming
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import fold, is_image, is_label, lock, replacing
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.embedded import embedded_image
from cropscout.curation.images.load import Header, value_range
from cropscout.curation.ingest.assemble import assemble
from cropscout.curation.ingest.candidates import Candidate, gather
from cropscout.curation.ingest.inventory import Inventory
from cropscout.curation.ingest.reimport import Changes, carry_over
from cropscout.curation.labels.classes import NEEDS_ANOMALY_LABEL, LabelRules, label_rules
from cropscout.curation.labels.decisions import Decisions, read_decisions, write_decisions
from cropscout.curation.labels.frame_names import FrameNames
from cropscout.curation.labels.import_log import SKIPPED, Entry, write_log
from cropscout.curation.labels.votes import Agreement, agreement
from cropscout.pipelines.ingest.last_import import LastImport, newest_label_ns
from cropscout.pipelines.ingest.remembered_options import (
    absolute,
    check_rules,
    rules_as_typed,
    with_last_rules,
)
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import (
    ClassListOptions,
    ImportCocoOptions,
    ImportLabelmeOptions,
    ImportMasksOptions,
    ImportOptions,
    ImportYoloOptions,
)
from cropscout.pipelines.store.settings import WorkspaceSettings
from cropscout.pipelines.store.workspace import Workspace

RANGE_SAMPLES = 24


@dataclass(frozen=True)
class Tally:
    """Files of one kind. Each that was found is either used or skipped, with a row in the log."""

    found: int
    used: int
    skipped: int


@dataclass(frozen=True)
class Imported:
    """`labels` counts the frames of each label; `changes` is None for a first import."""

    workspace: Workspace
    anomalous: int
    normal: int
    undecided: int
    images: Tally
    label_files: Tally
    other_files: int
    outputs: int
    log: list[Entry]
    labels: dict[str, int]
    rules: LabelRules
    changes: Changes | None
    rechecks: int
    agreement: Agreement | None
    in_force: list[str]


@takes(ImportLabelmeOptions)
def import_labelme(options: ImportLabelmeOptions) -> Imported:
    """Turn a folder tree of images and LabelMe JSON into coco.json and import-log.csv.

    A rule that is not given is the one from the last import, unless `forget_rules` is set.
    """
    given = WorkspaceSettings(
        source=absolute(options.source),
        annotators=list(dict.fromkeys(map(absolute, options.annotators))),
        encoding=options.encoding,
    )
    return import_into(Workspace(options.workspace), given, options)


@takes(ImportCocoOptions)
def import_coco(options: ImportCocoOptions) -> Imported:
    """Import COCO files with the same audit. `images` is by default the first file's folder."""
    paths = list(dict.fromkeys(map(absolute, options.files)))
    given = WorkspaceSettings(
        source=absolute(options.images or Path(paths[0]).parent), coco_files=paths
    )
    return import_into(Workspace(options.workspace), given, options)


@takes(ImportYoloOptions)
def import_yolo(options: ImportYoloOptions) -> Imported:
    """Import YOLO's boxes or polygons with the same audit. `source` may be its data.yaml."""
    path = Path(absolute(options.source))
    given = _with_classes(options, source=str(path.parent if path.is_file() else path), yolo=True)
    given.class_file = given.class_file or (str(path) if path.is_file() else None)
    return import_into(Workspace(options.workspace), given, options)


@takes(ImportMasksOptions)
def import_masks(options: ImportMasksOptions) -> Imported:
    """Import masks of class numbers or colours with the same audit."""
    masks = absolute(options.masks or options.source)
    given = _with_classes(options, source=absolute(options.source), masks=masks)
    return import_into(Workspace(options.workspace), given, options)


def _with_classes(options: ClassListOptions, **origin: Any) -> WorkspaceSettings:
    file = absolute(options.classes) if options.classes else None
    return WorkspaceSettings(**origin, class_file=file, class_values=list(options.class_values))


def import_again(workspace: Workspace, track: Track) -> Imported:
    given = WorkspaceSettings(**workspace.settings.origin())
    return import_into(workspace, given, ImportOptions(track=track))


def import_into(workspace: Workspace, given: WorkspaceSettings, options: ImportOptions) -> Imported:
    with workspace.writing():
        return _import(Workspace(workspace.folder), given, options)


def _import(workspace: Workspace, given: WorkspaceSettings, options: ImportOptions) -> Imported:
    """Nothing is written until every reason to refuse has been ruled out."""
    last = LastImport(workspace)
    settings, previous = with_last_rules(last.settings, given, options), last.coco
    check_rules(workspace, settings)
    listings, names = settings.listings(), FrameNames(previous)
    read_decisions(workspace.decisions_file, names)  # a bad row should stop us before the long part
    for folder, listing in listings.items():
        if not any(is_image(name) or is_label(name) for name in listing.files):
            raise UserError(f"{folder} holds no image and no label file. Nothing was changed.")
    state = settings.state(listings)
    file_cache = FileCache(workspace.cache_folder / "import.json")
    inventory = Inventory(settings, listings, file_cache, options.track)
    last.look_at(inventory)
    candidates = gather(inventory, last.taken_as_normal("unlabelled" in options.named))
    last.require_related(candidates)

    rules = _label_rules(candidates, inventory, last.settings)
    assembled = [assemble(each, rules) for each in candidates]
    coco, changes = carry_over(previous, assembled, rules.spellings, last)
    labels = _frames_by_label(candidates, rules)
    asking = any(frame.undecided_because == NEEDS_ANOMALY_LABEL for frame in coco.images)
    firsts = [(each.file_name, each.header) for each in candidates]
    seconds = [each.second_view for each in candidates if each.second_view]
    settings = replace(
        settings,
        source_state=state,
        newest_label_ns=newest_label_ns(settings, coco.images),
        guessed_labels=settings.guessed_labels + [each for each in [rules.lone_label] if each],
        open_labels={
            name: count
            for name, count in labels.items()
            if asking and fold(name) in rules.open_labels
        },
        value_ranges=_value_ranges(settings.source, firsts, settings.value_ranges),
        second_value_ranges=_value_ranges(
            settings.second_view or "", seconds, settings.second_value_ranges
        ),
    )
    log = inventory.log + [
        Entry(frame.file_name, "undecided", frame.undecided_because, "held for review")
        for frame in coco.images
        if frame.undecided_because not in ("", NEEDS_ANOMALY_LABEL)
    ]

    workspace.folder.mkdir(parents=True, exist_ok=True)
    with workspace.writing():  # a first import had no folder to lock until now
        file_cache.save()
        _copy_embedded(Path(settings.source), coco.images, workspace.embedded_folder)
        with lock(workspace.decisions_file), workspace.outputs.update() as update:
            before = read_decisions(workspace.decisions_file, names)
            decisions, rechecks = _follow(before, previous, coco, changes)
            moved = before.outdated or coco.renamings != previous.renamings
            if moved or rechecks or not workspace.decisions_file.exists():
                write_decisions(update.amend(workspace.decisions_file.name), decisions)
            if coco != previous:
                update.removed.add(workspace.outliers_file.name)
            write_log(update.path(workspace.log_file.name), log, decisions)
            workspace.write_coco(update.path(workspace.coco_file.name), coco)
            workspace.stage_settings(update, settings)
    workspace.coco = coco

    classes = Counter(frame.anomalous for frame in coco.images)
    images, label_files = _tallies(inventory, coco.images)
    return Imported(
        workspace,
        classes[True],
        classes[False],
        classes[None],
        images,
        label_files,
        inventory.other_files,
        sum(listing.outputs for listing in listings.values()),
        log,
        labels,
        rules,
        changes if last.happened else None,
        rechecks,
        agreement([frame.votes for frame in coco.images]) if settings.annotators else None,
        rules_as_typed(settings),
    )


def _label_rules(
    candidates: list[Candidate], inventory: Inventory, last: WorkspaceSettings | None
) -> LabelRules:
    drawings = [drawing for each in candidates for drawing in each.drawings.values()]
    sources = inventory.sources
    try:
        return label_rules(
            drawings,
            sources.anomaly_labels if drawings else [],
            remembered=last.anomaly_labels if last else [],
            guessed=sources.guessed_labels,
            normal=sources.normal_labels,
            flights=[
                each.file_name.rpartition("/")[0] for each in candidates for _ in each.drawings
            ],
        )
    except UserError as error:  # no log will be written, and the label may be in a skipped file
        skipped = [each for each in inventory.log if each.action == SKIPPED]
        for path, _, detail, _ in (each for each in skipped if each.path in inventory.labels):
            raise UserError(f"{error} Not every label file was used: {path}: {detail}.") from error
        raise


def _frames_by_label(candidates: list[Candidate], rules: LabelRules) -> dict[str, int]:
    counts = Counter(
        name
        for each in candidates
        for name in {fold(name) for drawing in each.drawings.values() for name in drawing.names()}
    )
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return {rules.spellings[name]: count for name, count in ordered if name in rules.spellings}


def _value_ranges(
    folder: str, pictures: Iterable[tuple[str, Header]], known: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    """A range is measured once: were it to move, old frames would look new to a trained model."""
    paths = defaultdict(list)
    for name, header in pictures:
        if header.high_depth and header.high_depth not in known:
            paths[header.high_depth].append(Path(folder, name))
    return known | {
        kind: value_range(found[:: -(-len(found) // RANGE_SAMPLES)])
        for kind, found in paths.items()
    }


def _copy_embedded(source: Path, frames: list[Frame], folder: Path) -> None:
    for frame in frames:
        if frame.embedded_in and not (path := folder / frame.embedded_copy).exists():
            with replacing(path) as temporary:
                temporary.write_bytes(embedded_image(source / frame.embedded_in))


def _follow(
    before: Decisions, previous: Coco, coco: Coco, changes: Changes
) -> tuple[Decisions, int]:
    """The decisions under today's names, and how many a change has put in doubt.

    `coco` gets the record by which a copy of the file with the earlier names can still be read.
    """
    names, coco.renamings = FrameNames(coco), previous.renamings
    if ids := before.names.changed_in(names):
        decided = {name: before[name].words for name, id in ids.items() if id in names.present}
        renaming = Renaming(ids, {name: words for name, words in decided.items() if words})
        coco.renamings = [*previous.renamings, renaming]
    decisions = before.under(FrameNames(coco))
    doubts = {
        name: change
        for changed, change, any_decision in (
            (changes.new_class, "its class or its anomalies have changed", False),
            (changes.new_label, "its label file has changed", False),
            (changes.new_picture, "its image has changed", True),
        )
        for name in changed
        if decisions[name].label or (any_decision and decisions[name].decision)
    }
    for name, change in doubts.items():
        decisions.set(name, recheck=f"{change} since this was decided")
    return decisions, len(doubts)


def _tallies(inventory: Inventory, frames: list[Frame]) -> tuple[Tally, Tally]:
    used = {path for frame in frames for path in (frame.file_name, *frame.label_files)}
    if second := inventory.sources.second_view:
        used |= {
            inventory.path(second, each.second_view.file_name)
            for each in frames
            if each.second_view
        }
    skipped = {entry.path for entry in inventory.log if entry.action == SKIPPED}
    images, labels = (
        Tally(len(found), len(found & used), len(found & skipped))
        for found in (inventory.images, inventory.labels)
    )
    return images, labels
