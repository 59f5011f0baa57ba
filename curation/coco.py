"""The master data set: COCO, with what cropscout knows of each frame in extra fields."""

import copy
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

Polygons = list[list[float]]


class Capture(Struct, omit_defaults=True):
    """When and where a frame was taken. `time` is ISO 8601, as the camera's clock had it.

    Angles are degrees. `pitch` is -90 straight down, `roll` is the aircraft's right wing down,
    and `field_of_view` spans the long side, as if the lens had no distortion. `turns` are the
    quarter turns that EXIF asked for. `lens` is OpenCV's k1, k2, p1, p2 and k3, and then the
    principal point's x and y from the centre, in long sides. The position is nearly always within
    `position_error` metres. An `orthorectified` frame is part of a map, and its pose is exact.
    """

    time: str | None = None
    camera: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    height_above_ground: float | None = None
    heading: float | None = None
    pitch: float | None = None
    roll: float | None = None
    field_of_view: float | None = None
    turns: int = 0
    position_error: float | None = None
    lens: tuple[float, ...] = ()
    orthorectified: bool = False


class Placement(Struct, frozen=True):
    """Where a second view lies on its frame, as shares of the frame's sides."""

    left: float
    top: float
    width: float
    height: float


class Picture(Struct, omit_defaults=True):
    """`fingerprint` is its identity. `orientation` is the EXIF number that turns it upright."""

    file_name: str
    width: int
    height: int
    fingerprint: str
    orientation: int = 1

    @property
    def pixels_key(self) -> str:
        """Keys whatever is made from the upright pixels."""
        return self.fingerprint + f"-{self.orientation}" * (self.orientation != 1)


class Frame(Picture, kw_only=True, omit_defaults=True):
    id: int
    anomalous: bool | None
    undecided_because: str = ""
    label_files: list[str] = []
    label_digest: str = ""
    label_drawn_on: str = ""  # the `pixels_key` of another picture, which had these labels first
    earlier_fingerprints: list[str] = []  # before it was edited, or by an earlier release
    draft_of: str = ""  # the unlabelled image that it is a copy of
    flags: dict[str, bool] = {}
    description: str = ""
    ignored: Polygons = []
    stated_size: tuple[int, int] | None = None  # only where it differs from the image's
    votes: dict[str, bool | None] = {}
    capture: Capture | None = None
    second_view: Picture | None = None
    second_view_at: Placement | None = None  # found when a model needs it, and never stored
    embedded_in: str = ""  # the label file that holds the image, where there is no image file
    embedded_copy: str = ""

    def __post_init__(self) -> None:
        self.file_name = self.embedded_in or self.file_name  # undoes `Coco.for_other_tools`

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def placed(self) -> bool:
        """Whether it has a GPS position."""
        return self.capture is not None and self.capture.latitude is not None

    @property
    def fingerprints(self) -> list[str]:
        return [self.fingerprint, *self.earlier_fingerprints]

    @property
    def unregistered(self) -> bool:
        """Whether it has a second view whose place on it is not known."""
        return bool(self.second_view) and not self.second_view_at


class Annotation(Struct, kw_only=True, omit_defaults=True):
    id: int
    image_id: int
    category_id: int
    segmentation: Raw  # left as JSON: a season's points would take gigabytes as Python floats
    area: int
    bbox: list[float]
    iscrowd: int
    anomaly: bool = False
    shape_type: str = ""
    group_id: int | str | None = None
    flags: dict[str, bool] = {}
    description: str = ""
    drawn_by: list[str] = []

    def polygons(self) -> Polygons:
        return msgspec.json.decode(self.segmentation, type=Polygons)


class Category(Struct):
    id: int
    name: str
    supercategory: str = ""


class Renaming(Struct):
    """An import's record of the names whose meaning it changed, as they were before.

    `ids` are the frames that had them, and `decided` is what decisions.csv said under them.
    """

    ids: dict[str, int]
    decided: dict[str, str]


class CocoFrames(Struct):
    """Reads as `Coco` does, in a fraction of the time, since it passes over the annotations."""

    images: list[Frame] = []
    removed: list[Frame] = []
    renamings: list[Renaming] = []


class Coco(Struct, kw_only=True):
    """`removed` are frames that have left the source folder, in case they return."""

    info: dict[str, str] = msgspec.field(
        default_factory=lambda: {"description": "Written by cropscout"}
    )
    licenses: list[str] = []
    categories: list[Category] = []
    images: list[Frame] = []
    annotations: list[Annotation] = []
    removed: list[Frame] = []
    renamings: list[Renaming] = []

    def annotations_by_frame(self) -> defaultdict[int, list[Annotation]]:
        found = defaultdict(list)
        for annotation in self.annotations:
            found[annotation.image_id].append(annotation)
        return found

    def for_other_tools(self, copies: Path) -> "Coco":
        """As it is written. Other tools need a file for an embedded image, so they get its copy."""
        images = [copy.copy(frame) if frame.embedded_in else frame for frame in self.images]
        for frame in images:
            if frame.embedded_in:
                frame.file_name = (copies / frame.embedded_copy).resolve().as_posix()
        return msgspec.structs.replace(self, images=images)

    def subset(self, file_names: Collection[str]) -> "Coco":
        """These frames alone, with the same ids and the whole category table."""
        frames = [frame for frame in self.images if frame.file_name in file_names]
        ids = {frame.id for frame in frames}
        annotations = [each for each in self.annotations if each.image_id in ids]
        return Coco(categories=self.categories, images=frames, annotations=annotations)
