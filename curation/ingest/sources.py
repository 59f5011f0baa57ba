"""Where a workspace's files come from, and the rules that they are read by."""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from cropscout.curation.common.files import digest, is_image, is_label, stamp, stamps_digest, suffix
from cropscout.curation.common.listing import Listing, list_folder
from cropscout.curation.common.outputs import Role

Unlabelled = Literal["skip", "normal"]
MASK_ENDING = re.compile(r"[-_. ](mask|label|labels|gt|seg)(?=\.\w+$)", re.IGNORECASE)
_CLASS_LISTS = {"data.yaml", "data.yml", "dataset.yaml", "obj.names"}
_CLASS_LISTS |= {"classes.txt", "class_names.txt", "labelmap.txt"}


class Sources(Struct, kw_only=True):
    """Paths are absolute. The labels are LabelMe's, unless `coco_files`, `yolo` or `masks` is set.

    For the last two, `class_file` and `class_values` name the classes.
    """

    source: str
    second_view: str | None = None
    annotators: list[str] = []
    coco_files: list[str] = []
    yolo: bool = False
    masks: str | None = None
    class_file: str | None = None
    class_values: list[str] = []
    anomaly_labels: list[str] = []
    guessed_labels: list[str] = []  # each was the only label once, and was taken as the anomaly
    normal_labels: list[str] = []
    unlabelled: Unlabelled = "skip"
    encoding: str | None = None

    @property
    def reads_labelme(self) -> bool:
        return not (self.coco_files or self.yolo or self.masks)

    def origin(self) -> dict[str, Any]:
        """The fields that each import must be given, since it does not take them from the last."""
        return {name: getattr(self, name) for name in ("source", "coco_files", "yolo", "masks")}

    def folders(self) -> list[str]:
        named = [self.source, self.second_view, self.masks, *self.annotators]
        return list(dict.fromkeys(filter(None, named)))

    def images_in(self, folder: str) -> Callable[[str], bool]:
        is_mask = self.labels_in(folder)
        return (lambda name: is_image(name) and not is_mask(name)) if self.masks else is_image

    def labels_in(self, folder: str) -> Callable[[str], bool]:
        if self.yolo:
            return lambda name: suffix(name) == ".txt" and not _is_class_list(name)
        if self.masks:  # among the images, a mask is known by its name
            return lambda name: (
                folder == self.masks
                and is_image(name)
                and (folder != self.source or bool(MASK_ENDING.search(name)))
            )
        return is_label

    def class_files(self, listings: dict[str, Listing]) -> list[Path]:
        if self.class_file or not (self.yolo or self.masks):
            return [Path(each) for each in [self.class_file] if each]
        folder = self.masks or self.source
        found = [Path(folder, name) for name in filter(_is_class_list, listings[folder].files)]
        above = (Path(folder).with_name(name) for name in sorted(_CLASS_LISTS))
        return found or list(filter(Path.is_file, above))

    def listings(self) -> dict[str, Listing]:
        """A folder that lies inside another, such as an annotator's, is listed only as itself."""
        folders = [Path(folder) for folder in self.folders()]
        # COCO and YOLO files may be ones that cropscout exported.
        hide: list[Role] = [] if self.coco_files or self.yolo else ["result"]
        return {str(folder): list_folder(folder, folders, hide) for folder in folders}

    def state(self, listings: dict[str, Listing]) -> str:
        """Changes whenever an image or label file is added, changed or removed."""
        stamps = [*map(stamp, self.coco_files), *map(stamp, self.class_files(listings))]
        for folder, listing in listings.items():
            labels = self.labels_in(folder)
            relevant = (name for name in listing.files if is_image(name) or labels(name))
            stamps.append(stamps_digest(Path(folder), relevant))
        return digest(stamps)


def _is_class_list(name: str) -> bool:
    return posixpath.basename(name).lower() in _CLASS_LISTS
