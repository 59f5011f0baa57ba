"""`curate import-labelme` and `curate import-coco`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from cropscout.curation.coco import Coco, Frame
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
from cropscout.curation.labels.decisions import Decisions, case_clashes_among, read_decisions
from cropscout.curation.labels.import_log import SKIPPED, Entry, write_log
from cropscout.curation.labels.votes import Agreement, agreement
from cropscout.pipelines.ingest.remembered_options import absolute, check_rules, with_last_rules
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import ImportCocoOptions, ImportLabelmeOptions
from cropscout.pipelines.store.settings import WorkspaceSettings
from cropscout.pipelines.store.staging import replace_together, settle_interrupted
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
    log: list[Entry]
    labels: dict[str, int]
    rules: LabelRules
    changes: Changes | None
    rechecks: int
    agreement: Agreement | None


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
    opened = Workspace(options.workspace)
    return import_into(opened, with_last_rules(opened, given, options), options.track)


@takes(ImportCocoOptions)
def import_coco(options: ImportCocoOptions) -> Imported:
    """Import COCO files with the same audit. `images` is by default the first file's folder."""
    paths = list(dict.fromkeys(map(absolute, options.files)))
    given = WorkspaceSettings(
        source=absolute(options.images or Path(paths[0]).parent), coco_files=paths
    )
    opened = Workspace(options.workspace)
    return import_into(opened, with_last_rules(opened, given, options), options.track)


def import_into(workspace: Workspace, settings: WorkspaceSettings, track: Track) -> Imported:
    with workspace.writing():
        return _import(workspace, settings, track)


def _import(workspace: Workspace, settings: WorkspaceSettings, track: Track) -> Imported:
    """Nothing is written until every reason to refuse has been ruled out."""
    check_rules(workspace, settings)
    settle_interrupted(workspace)
    had_import = workspace.exists() and workspace.coco_file.exists()
    previous = workspace.coco if had_import else Coco()
    listings = settings.listings()
    known = [frame.file_name for frame in previous.images + previous.removed]
    case_clashes = case_clashes_among(known + listings[settings.source].files)
    read_decisions(
        workspace.decisions_file, case_clashes
    )  # a bad row should stop us before the long part
    for folder, listing in listings.items():
        if not any(is_image(name) or is_label(name) for name in listing.files):
            raise UserError(f"{folder} holds no image and no label file. Nothing was changed.")
    state = settings.state(listings)
    file_cache = FileCache(workspace.cache_folder / "import.json")
    inventory = Inventory(settings, listings, file_cache, track)
    candidates = gather(inventory)
    _require_related(workspace, previous, candidates)

    rules = _label_rules(candidates, inventory)
    coco, changes = carry_over(
        previous, [assemble(each, rules) for each in candidates], rules.spellings
    )
    labels = _frames_by_label(candidates, rules)
    asking = any(frame.undecided_because == NEEDS_ANOMALY_LABEL for frame in coco.images)
    firsts = [(each.file_name, each.header) for each in candidates]
    seconds = [each.second_view for each in candidates if each.second_view]
    settings = replace(
        settings,
        source_state=state,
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
        _copy_embedded(Path(settings.source), coco.images, workspace.embedded_folder)
        with lock(workspace.decisions_file):
            decisions = read_decisions(workspace.decisions_file, case_clashes)
            rechecks = _follow(decisions, changes, coco.removed)
            if coco != previous:
                workspace.outliers_file.unlink(missing_ok=True)
            # First, since it marks a folder with a coco.json as ours.
            write_log(workspace.log_file, log, decisions)
            replace_together(workspace, coco, decisions)
        workspace.save_settings(settings)
    workspace.coco = coco
    file_cache.save()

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
        log,
        labels,
        rules,
        changes if had_import else None,
        rechecks,
        agreement([frame.votes for frame in coco.images]) if settings.annotators else None,
    )


def _require_related(workspace: Workspace, previous: Coco, candidates: list[Candidate]) -> None:
    """Another disk at the same path has the same file names, so only content counts."""
    known = {frame.fingerprint for frame in previous.images + previous.removed}
    drawn = {each.image_id for each in previous.annotations}
    known |= {frame.label_digest for frame in previous.images if frame.id in drawn}
    if previous.images and not any(
        each.header.fingerprint in known or each.label_digest() in known for each in candidates
    ):
        raise UserError(
            f"None of the {len(previous.images):,} frames of {workspace.folder} is there with its "
            f"label, so nothing was changed. They came from {workspace.settings.source}. Is its "
            "disk plugged in? For another data set, name a new --workspace."
        )


def _label_rules(candidates: list[Candidate], inventory: Inventory) -> LabelRules:
    drawings = [drawing for each in candidates for drawing in each.drawings.values()]
    try:
        return label_rules(
            drawings,
            inventory.sources.anomaly_labels if drawings else [],
            inventory.sources.known_anomaly_labels,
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


def _follow(decisions: Decisions, changes: Changes, gone: list[Frame]) -> int:
    """Move decisions with their frames, and count those that a change has put in doubt."""
    decisions.rename(changes.renamed, [frame.file_name for frame in gone])
    doubts = {
        name: "its label file has changed" for name in changes.new_label if decisions[name].label
    }
    doubts |= {
        name: "its image has changed"
        for name in changes.new_picture
        if decisions[name].label or decisions[name].decision
    }
    for name, change in doubts.items():
        decisions.set(name, recheck=f"{change} since this was decided")
    return len(doubts)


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
