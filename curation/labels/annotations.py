"""One label file, laid on its upright image: annotations, ignored ground and what was skipped."""

from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw, Struct
from pycocotools import mask as coco_mask

from cropscout.curation.coco import Annotation, Polygons
from cropscout.curation.common.files import digest, fold
from cropscout.curation.images.load import Header
from cropscout.curation.images.orientations import UPRIGHT, Orientation
from cropscout.curation.labels import geometry
from cropscout.curation.labels.geometry import Bounds, Ring, ShapeError
from cropscout.curation.labels.labelme import LabelFile, Shape

HOLE, IGNORE = "_background_", "__ignore__"


class Note(NamedTuple):
    problem: str
    detail: str
    action: str


class Drawing(Struct, kw_only=True):
    """`labels` has every shape's label, skipped shapes too: they still say what the person saw."""

    digest: str
    flags: dict[str, bool]
    description: str
    labels: list[str] = []
    has_nameless_shape: bool = False
    shape_flags: list[str] = []
    annotations: list[tuple[str, Annotation]] = []
    ignored: Polygons = []
    stated_size: tuple[int, int] | None = None
    notes: list[Note] = []

    def ticked(self) -> list[str]:
        return [name for name, ticked in self.flags.items() if ticked]

    def names(self) -> list[str]:
        return self.ticked() + self.labels


class _Placed(Struct):
    number: int
    label: str
    shape: Shape
    rings: list[Ring]
    bounds: Bounds


def draw(label: LabelFile, header: Header) -> Drawing:
    ticked = sorted(name for name, value in label.flags.items() if value)
    drawing = Drawing(
        digest=digest([label.shapes, ticked]), flags=label.flags, description=label.description
    )
    turn, drawn_wh = _coordinates(label, header, drawing)
    zoom = np.divide(header.size_wh, turn.of_size(drawn_wh))
    placed: list[_Placed] = []
    for number, content in enumerate(msgspec.json.decode(label.shapes), 1):
        name = _label_of(content)
        drawing.has_nameless_shape |= not name
        if name and fold(name) not in (HOLE, IGNORE):
            drawing.labels.append(name)
        try:
            shape = _checked(content, name)
            drawing.shape_flags += [flag for flag, value in (shape.flags or {}).items() if value]
            rings = geometry.rings_of(shape)
            if (turn, drawn_wh) != (UPRIGHT, header.size_wh):
                rings = [turn.of_points(ring, drawn_wh) * zoom for ring in rings]
            bounds = geometry.bounds_of(rings)
            if beyond := bounds.overhang(header.size_wh):
                rings = geometry.clip(rings, header.size_wh)
            geometry.require_paintable(rings, header.size_wh)
        except ShapeError as error:
            drawing.notes.append(_skipped(number, name, str(error)))
            continue
        if beyond > 1 and rings:
            detail = f'shape {number} ("{name}") reaches {beyond:.0f} px beyond the frame'
            drawing.notes.append(Note("shape_outside", detail, "clipped"))

        if fold(name) == IGNORE:
            drawing.ignored += geometry.to_polygons(rings)
        elif fold(name) == HOLE:  # as in LabelMe, it paints over what was drawn before it
            for earlier in placed:
                if earlier.bounds.meet(bounds):
                    earlier.rings = geometry.subtract(earlier.rings, rings)
        else:
            placed.append(_Placed(number, name, shape, rings, bounds))

    objects: dict[object, list[_Placed]] = defaultdict(list)
    for each in placed:
        group = each.shape.group_id
        objects[each.number if group in (None, "") else (fold(each.label), group)].append(each)
    for parts in objects.values():
        _annotate(parts, header.size_wh, drawing)
    return drawing


def _coordinates(
    label: LabelFile, header: Header, drawing: Drawing
) -> tuple[Orientation, tuple[int, int]]:
    """The size of the picture that the points were drawn on, and the turn that makes it upright."""
    stated, stored = label.stated_size, header.orientation.of_size(header.size_wh)
    if label.relative:
        return UPRIGHT, (1, 1)
    # LabelMe 3.7 and later store upright points. Older ones and X-AnyLabeling ignore the EXIF.
    if stated is None or (stated == stored and stated != header.size_wh):
        return header.orientation, stored
    if stated != header.size_wh:
        drawing.stated_size = stated
        detail = "the label file says {}x{}, but the image is {}x{}".format(
            *stated, *header.size_wh
        )
        drawing.notes.append(Note("size_mismatch", detail, "shapes rescaled; held for review"))
    elif (
        header.orientation != UPRIGHT and stored == header.size_wh and bytes(label.shapes) != b"[]"
    ):
        detail = "EXIF turns the image, and its size cannot tell whether the points were turned"
        drawing.notes.append(Note("exif_rotation", detail, "read as upright, as LabelMe saves"))
    return UPRIGHT, stated


def _label_of(content: Any) -> str:
    label = content.get("label") if isinstance(content, dict) else None
    return str(label).strip() if isinstance(label, str | int | float) else ""


def _checked(content: Any, label: str) -> Shape:
    if not label:
        raise ShapeError("has no label")
    try:
        return msgspec.convert(content, Shape, strict=False)
    except msgspec.ValidationError as error:
        in_points = "$.points[" in str(error)
        reason = "has a point that is not two finite numbers" if in_points else "cannot be read"
        raise ShapeError(f"{reason}: {error}") from error


def _annotate(parts: list[_Placed], size_wh: tuple[int, int], drawing: Drawing) -> None:
    polygons = geometry.to_polygons([ring for part in parts for ring in part.rings])
    code = geometry.to_rle(polygons, size_wh) if polygons else None
    area = int(coco_mask.area(code)) if code else 0
    for part in parts:
        if not area or not part.rings:
            drawing.notes.append(_skipped(part.number, part.label, "covers no pixel of the frame"))
    if not area:
        return
    shapes = [part.shape for part in parts]
    flags: dict[str, bool] = {}
    for shape in shapes:
        flags |= {name: flags.get(name) or bool(on) for name, on in (shape.flags or {}).items()}
    annotation = Annotation(
        id=0,
        image_id=0,
        category_id=0,
        segmentation=Raw(msgspec.json.encode(polygons)),
        area=area,
        bbox=coco_mask.toBbox(code).tolist(),
        iscrowd=0,  # 1 would promise a run-length mask, and trainers would drop it
        shape_type=", ".join(dict.fromkeys(shape.shape_type or "polygon" for shape in shapes)),
        group_id=shapes[0].group_id,
        flags=flags,
        description="\n".join(dict.fromkeys(filter(None, (each.description for each in shapes)))),
    )
    drawing.annotations.append((parts[0].label, annotation))


def _skipped(number: int, label: str, reason: str) -> Note:
    return Note("bad_shape", f'shape {number} ("{label}") {reason}', "shape skipped")
