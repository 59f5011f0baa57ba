"""What an import needs to know of the one before it."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import cv2
from msgspec.structs import replace

from cropscout.curation.coco import Coco, Frame
from cropscout.curation.common.errors import BadFileError, UserError
from cropscout.curation.common.files import fold, is_image, is_label, stamp
from cropscout.curation.images.fingerprint import is_sampled
from cropscout.curation.images.load import (
    Header,
    fit_within,
    identify,
    load_image,
    read_sampled_fingerprint,
)
from cropscout.curation.ingest.candidates import Candidate
from cropscout.curation.ingest.inventory import Inventory
from cropscout.curation.ingest.reimport import Likeness
from cropscout.curation.ingest.sources import Sources
from cropscout.curation.labels.classes import ANOMALOUS_NAMES
from cropscout.curation.labels.pairing import stem
from cropscout.curation.screening.duplicates import signature, similarities
from cropscout.pipelines.store.workspace import Workspace

MIN_EDIT_SIMILARITY = 0.7
_SIGNATURE_SIDE = 320


class LastImport:
    """`coco` and `settings` are brought up to the current format. `inventory` is today's."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        _settle_format_1(workspace)
        self.settings = workspace.settings if workspace.exists() else None
        self.happened = workspace.exists() and workspace.coco_file.exists()
        self.coco = workspace.coco if self.happened else Coco()
        if self.settings and self.settings.format_version == 1 and not self.settings.anomaly_labels:
            self.settings = replace(self.settings, guessed_labels=_lone_label(self.coco))

    def look_at(self, inventory: Inventory) -> None:
        """Give the frames that format 1 knew by a sample of their file today's fingerprints."""
        self._inventory, source = inventory, inventory.sources.source
        self._known = self.coco.images + self.coco.removed
        if not (old := [frame for frame in self._known if is_sampled(frame.fingerprint)]):
            return
        names = inventory.names(source, is_image)
        paired = set(map(stem, names))
        names += [name for name in inventory.names(source, is_label) if stem(name) not in paired]
        found, _ = inventory.read_quietly(
            source, names, str, read_sampled_fingerprint, "Finding known frames"
        )
        by_sample = {sampled: name for name, sampled in found.items()}
        wanted = {by_sample[each.fingerprint] for each in old if each.fingerprint in by_sample}
        headers, _ = inventory.read_quietly(
            source, sorted(wanted), Header, identify, "Checking images"
        )
        for frame in old:
            if header := headers.get(by_sample.get(frame.fingerprint, "")):
                picture, frame.earlier_fingerprints = header.picture(""), frame.fingerprints
                frame.fingerprint, frame.orientation = picture.fingerprint, picture.orientation

    def taken_as_normal(self, asked: bool) -> Callable[[Candidate], bool]:
        """`--unlabelled normal` speaks of the images that were there when it was `asked` for.

        It never covers a picture whose label said something else, and has since gone.
        """
        if self._inventory.sources.unlabelled != "normal":
            return lambda candidate: False
        before = {each.fingerprint for each in self._known if not each.label_files}
        otherwise = {each.fingerprint for each in self._known if each.anomalous is not False}
        return lambda each: (
            each.header.fingerprint not in otherwise
            and (asked or each.header.fingerprint in before)
        )

    def require_related(self, candidates: Sequence[Candidate]) -> None:
        """Another disk at the same path has the same file names, so only content counts."""
        known = {frame.fingerprint for frame in self._known}
        drawn = {each.image_id for each in self.coco.annotations}
        known |= {frame.label_digest for frame in self.coco.images if frame.id in drawn}
        if self.coco.images and not any(
            each.header.fingerprint in known or each.label_digest() in known for each in candidates
        ):
            raise UserError(
                f"None of the {len(self.coco.images):,} frames of {self._workspace.folder} is "
                f"there with its label, so nothing was changed. They came from "
                f"{self._workspace.settings.source}. Is its disk plugged in? For another data set, "
                "name a new --workspace."
            )

    def likeness(self, old: Frame, new: Frame) -> Likeness:
        before = next(filter(None, map(self._signatures.get, old.fingerprints)), None)
        if before is None:  # format 1 kept none, and took a change of tags for another picture
            alike = (old.label_digest, old.size_wh) == (new.label_digest, new.size_wh)
            return "same" if alike and is_sampled(old.fingerprint) else "other"
        path = Path(self._inventory.sources.source, new.file_name)
        size = fit_within(new.size_wh, _SIGNATURE_SIDE)
        try:
            pixels = load_image(path, size, self._workspace.settings.value_ranges, strict=False)
        except BadFileError:
            return "other"
        upright, best = similarities(before, signature(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)))
        return (
            "other" if best < MIN_EDIT_SIMILARITY else "turned" if best > upright + 0.01 else "same"
        )

    def labelled_since(self, new: Frame) -> bool:
        last = self._workspace.settings.newest_label_ns
        return bool(last) and newest_label_ns(self._inventory.sources, [new]) > last

    @cached_property
    def _signatures(self) -> dict[str, bytes]:
        return self._workspace.signatures()


def newest_label_ns(sources: Sources, frames: Iterable[Frame]) -> int:
    paths = sources.coco_files or (
        os.path.join(sources.source, name)  # noqa: PTH118 (a Path costs too much for a season)
        for frame in frames
        for name in frame.label_files
    )
    return max((int(stamp(path).partition(":")[2] or 0) for path in paths), default=0)


def _lone_label(coco: Coco) -> list[str]:
    """Format 1 did not store its guess, but the classes show it."""
    names = {each.id: each.name for each in coco.categories}
    flags = {frame.id: list(filter(frame.flags.get, frame.flags)) for frame in coco.images}
    found = {
        names[each.category_id]
        for each in coco.annotations
        if each.anomaly and not any(each.flags.values())
    }
    drawn = {each.image_id for each in coco.annotations if each.anomaly}
    found |= {
        flags[frame.id][0]
        for frame in coco.images
        if frame.anomalous and frame.id not in drawn and len(flags[frame.id]) == 1
    }
    return sorted(name for name in found if fold(name) not in ANOMALOUS_NAMES)


def _settle_format_1(workspace: Workspace) -> None:
    """Finish an import of that format that was killed after it had replaced decisions.csv."""
    coco, decisions = (
        workspace.folder / f".next-{name}" for name in ("coco.json", "decisions.csv")
    )
    if coco.exists() and not decisions.exists():
        coco.replace(workspace.coco_file)
    coco.unlink(missing_ok=True)
    decisions.unlink(missing_ok=True)
