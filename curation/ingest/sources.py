"""Where a workspace's files come from, and the rules that they are read by."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from cropscout.curation.common.files import digest, is_image, is_label, stamp, stamps_digest
from cropscout.curation.common.listing import Listing, list_folder
from cropscout.curation.common.outputs import Role

Unlabelled = Literal["skip", "normal"]


class Sources(Struct, kw_only=True):
    """Paths are absolute. With `coco_files`, the labels come from those and not from LabelMe."""

    source: str
    second_view: str | None = None
    annotators: list[str] = []
    coco_files: list[str] = []
    anomaly_labels: list[str] = []
    guessed_labels: list[str] = []  # each was the only label once, and was taken as the anomaly
    normal_labels: list[str] = []
    unlabelled: Unlabelled = "skip"
    encoding: str | None = None

    def folders(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.source, self.second_view, *self.annotators])))

    def listings(self) -> dict[str, Listing]:
        """A folder that lies inside another, such as an annotator's, is listed only as itself."""
        folders = [Path(folder) for folder in self.folders()]
        # A COCO file names its images, and may be one that build-split exported.
        hide: list[Role] = [] if self.coco_files else ["result"]
        return {str(folder): list_folder(folder, folders, hide) for folder in folders}

    def state(self, listings: dict[str, Listing]) -> str:
        """Changes whenever an image or label file is added, changed or removed."""
        stamps = [stamp(path) for path in self.coco_files]
        for folder, listing in listings.items():
            relevant = (name for name in listing.files if is_image(name) or is_label(name))
            stamps.append(stamps_digest(Path(folder), relevant))
        return digest(stamps)
