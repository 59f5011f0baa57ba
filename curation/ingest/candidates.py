"""Joins images, label files and second views into candidates for frames."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest, is_image, is_label, natural_order
from cropscout.curation.images.load import Header, identify
from cropscout.curation.ingest.inventory import Inventory
from cropscout.curation.ingest.sources import MASK_ENDING
from cropscout.curation.labels.annotations import Drawing, draw
from cropscout.curation.labels.class_lists import class_names
from cropscout.curation.labels.classes import MODEL_LABELLED
from cropscout.curation.labels.coco_reader import read_coco
from cropscout.curation.labels.import_log import SKIPPED, Entry
from cropscout.curation.labels.labelme import LabelFile, read_label_file
from cropscout.curation.labels.masks import read_mask_file
from cropscout.curation.labels.pairing import Pairs, Suggester, index_by, pair, second_views, stem
from cropscout.curation.labels.yolo import beside_its_image, read_yolo_file

SOLE_ANNOTATOR = ""


@dataclass
class Candidate:
    """`drawings` and `label_files` are keyed by annotator; both are empty without a label."""

    file_name: str
    header: Header
    drawings: dict[str, Drawing] = field(default_factory=dict)
    label_files: dict[str, str] = field(default_factory=dict)
    second_view: tuple[str, Header] | None = None
    draft_of: str = ""

    def label_digest(self) -> str:
        return digest(sorted(drawing.digest for drawing in self.drawings.values()))


def gather(inventory: Inventory, taken_as_normal: Callable[[Candidate], bool]) -> list[Candidate]:
    """Every file of the inventory ends up in a candidate or in the inventory's log."""
    sources, gatherer = inventory.sources, _Gatherer(inventory)
    if sources.coco_files:
        gatherer.take_coco()
    elif not sources.reads_labelme:
        gatherer.take_numbered()
    else:
        voters = dict(zip(sources.annotators, short_names(sources.annotators), strict=True))
        # The source's own labels come last: they stand only where no annotator has a file.
        for folder, annotator in {
            **voters,
            sources.source: voters.get(sources.source, SOLE_ANNOTATOR),
        }.items():
            gatherer.take_labelme(folder, annotator)
    gatherer.settle_orphans(taken_as_normal)
    if sources.second_view:
        gatherer.take_second_view(sources.second_view)
    return [gatherer.candidates[name] for name in sorted(gatherer.candidates, key=natural_order)]


def short_names(paths: list[str]) -> list[str]:
    """Each path's last part, or as many parts as tell them apart."""
    split = [Path(path).parts for path in paths]
    for depth in range(1, max(map(len, split), default=0)):
        if len(set(names := ["/".join(parts[-depth:]) for parts in split])) == len(paths):
            return names
    return paths


class _Gatherer:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.source = inventory.sources.source
        self.images = inventory.names(self.source, inventory.sources.images_in(self.source))
        headers, _ = inventory.read(self.source, self.images, Header, identify, "Checking images")
        self.candidates = {name: Candidate(name, header) for name, header in headers.items()}
        self.orphan_labels: dict[str, Entry] = {}  # by the name that a partner would resemble
        self.maybe_labelled: dict[
            str, str
        ] = {}  # images that may have a label, so are never "normal"

    def take_labelme(self, folder: str, annotator: str) -> None:
        inventory = self.inventory
        read = partial(read_label_file, encoding=inventory.sources.encoding)
        names = inventory.names(folder, is_label)
        labels, failed = inventory.read(folder, names, LabelFile, read, "Reading labels")
        paths = {name: inventory.path(folder, name) for name in names}

        self._doubt(
            {name: paths[name] for name, why in failed.items() if why.problem != "not_labelme"}
        )

        pairs = pair({name: label.image_path for name, label in labels.items()}, self.images)
        orphans = [
            name for name in labels if name not in pairs.images and name not in pairs.refused
        ]
        embedded = [
            name for name in orphans if labels[name].has_image_data and folder == self.source
        ]
        headers, _ = inventory.read(folder, embedded, Header, identify, "Checking copies")
        for name, header in headers.items():
            self.candidates[name], pairs.images[name] = Candidate(name, header), name
            detail = f'no file for "{labels[name].image_path}"'
            self.orphan_labels[name] = Entry(name, "embedded_image", detail, "embedded copy used")
        for name in set(orphans).difference(embedded):
            self._orphan(f"{annotator}/{name}".lstrip("/"), paths[name], labels[name])
        self._attach(labels, paths, pairs, annotator)

        if folder not in (self.source, inventory.sources.second_view):
            for name in inventory.names(folder, is_image):
                detail = "images are read from the source folder alone"
                inventory.note(folder, name, "unused_image", detail)

    def take_coco(self) -> None:
        inventory, files = self.inventory, self.inventory.sources.coco_files
        labels, paths = {}, {}
        for file, short in zip(files, short_names(files), strict=True):
            records, log = read_coco(Path(file), short)
            inventory.log += log
            inventory.labels |= {
                *records,
                *(entry.path for entry in log if entry.action == SKIPPED),
            }
            for path, label in records.items():
                name = path.replace("/", " ")  # a record has no folder of its own
                labels[name], paths[name] = label, path
        stated = {name: label.image_path for name, label in labels.items()}
        pairs = pair(stated, self.images, by_stem=False)
        for name in labels.keys() - pairs.images.keys() - pairs.refused.keys():
            self._orphan(stated[name].replace("\\", "/"), paths[name], labels[name])
        self._attach(labels, paths, pairs, SOLE_ANNOTATOR)

        read = {Path(file) for file in files}
        for name in inventory.names(self.source, is_label):
            if Path(self.source, name) in read:
                inventory.labels.remove(name)  # counted by its records
            else:
                inventory.note(self.source, name, "unused_label", "not one of the COCO files given")

    def take_numbered(self) -> None:
        """YOLO's files or masks, whose classes are numbers and which do not name their images."""
        inventory, sources = self.inventory, self.inventory.sources
        folder, files = sources.masks or self.source, sources.class_files(inventory.listings)
        classes = class_names(files, sources.class_values)
        if sources.yolo and not classes:
            raise UserError(
                f"{folder} has no data.yaml or classes.txt to name its classes. Give the file with "
                "--classes, or name each, as in --class 0=weed."
            )
        names = inventory.names(folder, sources.labels_in(folder))
        read = partial(read_yolo_file if sources.yolo else read_mask_file, names=classes)
        found, failed = inventory.read(folder, names, LabelFile, read, "Reading labels")

        stems, taken, renamed = {*map(stem, self.images)}, {*names}, {}
        for name in names:  # to the name that it would have beside its image
            other = beside_its_image(name) if sources.yolo else MASK_ENDING.sub("", name)
            renamed[name] = name if stem(name) in stems or other in taken else other
            taken.add(renamed[name])
        paths = {renamed[name]: inventory.path(folder, name) for name in names}
        labels = {renamed[name]: label for name, label in found.items()}
        self._doubt({renamed[name]: paths[renamed[name]] for name in failed})
        pairs = pair({name: posixpath.basename(name) for name in labels}, self.images)
        for name in labels.keys() - pairs.images.keys() - pairs.refused.keys():
            self._orphan(name, paths[name], labels[name])
        self._attach(labels, paths, pairs, SOLE_ANNOTATOR)

    def settle_orphans(self, taken_as_normal: Callable[[Candidate], bool]) -> None:
        """Log labels without images and images without labels, each with its likely partner."""
        bare = [name for name, each in self.candidates.items() if not each.drawings]
        suggester = Suggester(bare if self.orphan_labels else [])
        for name, entry in self.orphan_labels.items():
            if partner := suggester.partner(name):
                entry = entry._replace(detail=f"{entry.detail}; perhaps it belongs with {partner}")
                self.maybe_labelled.setdefault(
                    partner, f"no label file; perhaps {entry.path} is its own"
                )
            self.inventory.log.append(entry)
        labelled = {
            each.header.fingerprint: each for each in self.candidates.values() if each.drawings
        }
        for name in bare:
            copy = labelled.get(self.candidates[name].header.fingerprint)
            if copy and any(MODEL_LABELLED in each.flags for each in copy.drawings.values()):
                copy.draft_of = copy.draft_of or name
            if copy:
                self.maybe_labelled[name] = f"its copy {copy.file_name} has the label"
            if name not in self.maybe_labelled and taken_as_normal(self.candidates[name]):
                self.inventory.note(
                    self.source, name, "missing_label", "no label", "taken as normal"
                )
            else:
                detail = self.maybe_labelled.get(name, "no label was found for this image")
                self.inventory.note(self.source, name, "missing_label", detail)
                del self.candidates[name]

    def take_second_view(self, folder: str) -> None:
        inventory = self.inventory
        available = inventory.names(folder, is_image)
        partners = second_views(self.candidates, available)
        wanted = list(dict.fromkeys(found[0] for found in partners.values() if len(found) == 1))
        headers, _ = inventory.read(folder, wanted, Header, identify, "Checking second views")
        for name, found in partners.items():
            if len(found) == 1 and found[0] in headers:
                self.candidates[name].second_view = found[0], headers[found[0]]
            else:
                detail = f"no single usable partner: {', '.join(found) or 'none has its name'}"
                inventory.note(self.source, name, "missing_second_view", detail, "kept without it")
        for name in set(available).difference(wanted):
            inventory.note(folder, name, "missing_first_view", "it is the partner of no frame")
        if folder not in inventory.sources.annotators:
            for name in inventory.names(folder, inventory.sources.labels_in(folder)):
                inventory.note(folder, name, "unused_label", "labels belong to the first view")

    def _doubt(self, unreadable: dict[str, str]) -> None:
        """These label files, with their paths in the log, may be for the images of their names."""
        by_stem = index_by(stem, self.images) if unreadable else {}
        for name, path in unreadable.items():
            reason = f"its label file {path} cannot be used"
            self.maybe_labelled |= dict.fromkeys(by_stem.get(stem(name), []), reason)

    def _orphan(self, name: str, path: str, label: LabelFile) -> None:
        entry = Entry(path, "missing_image", f'no image for "{label.image_path}"')
        if self.orphan_labels.setdefault(name, entry) is not entry:
            self.inventory.log.append(entry)

    def _attach(
        self, labels: dict[str, LabelFile], paths: dict[str, str], pairs: Pairs, annotator: str
    ) -> None:
        log = self.inventory.log
        log += [Entry(paths[name], *reason) for name, reason in pairs.refused.items()]
        for image, name in pairs.contested.items():
            self.maybe_labelled[image] = f"{paths[name]} may be its label, but that is ambiguous"
        jobs = {}
        for name, image in pairs.images.items():
            path, candidate = paths[name], self.candidates.get(image)
            if candidate is None:
                log.append(Entry(path, "missing_image", f"its image {image} cannot be used"))
            elif annotator == SOLE_ANNOTATOR and candidate.drawings:
                log.append(Entry(path, "unused_label", "the annotators' votes decide this frame"))
            else:
                label, header = labels[name], candidate.header
                jobs[name] = digest([label, header.size_wh, header.orientation]), (label, header)
        drawings, _ = self.inventory.work_out(jobs, Drawing, draw, "Shapes")
        for name, drawing in drawings.items():
            path, image = paths[name], pairs.images[name]
            candidate = self.candidates[image]
            candidate.drawings[annotator], candidate.label_files[annotator] = drawing, path
            log += [Entry(path, *note) for note in drawing.notes]
            if rule := pairs.rules.get(name):
                log.append(Entry(path, "paired_apart", f"by {rule}", f"paired with {image}"))
