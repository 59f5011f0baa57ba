"""The ground that a LabelMe shape covers, as COCO polygons.

Every shape becomes polygons, so one rule serves all: `area` and `bbox` are those of the pixels
that pycocotools paints for `segmentation`. No full-frame mask is ever made.
"""

import base64
import io
import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco_mask

from cropscout.curation.coco import Polygons
from cropscout.curation.images.load import MAX_MEGAPIXELS
from cropscout.curation.labels.labelme import Shape

MAX_POINTS = 100_000
MAX_COORDINATE = 1e7
MAX_OUTLINE = 5_000_000  # pixels; pycocotools takes 80 bytes for each, and crashes without them
MAX_TANGLE = 500  # lengths of its own box; the crossings grow with the square of this
MAX_MASK_PARTS = 10_000
STROKE_RADIUS = 5  # LabelMe paints lines 10 px wide, and points 10 px across

# The fewest and the most points of each shape type that covers ground.
_POINT_COUNTS = {
    "polygon": (3, MAX_POINTS),
    "rectangle": (2, 4),
    "circle": (2, 2),
    "line": (2, 2),
    "linestrip": (2, MAX_POINTS),
    "point": (1, 1),
    "mask": (2, 4),
    "oriented_rectangle": (4, 4),
    "rotation": (4, 4),
    "quadrilateral": (4, 4),
}

Ring = NDArray[np.float64]  # (point, xy)


class ShapeError(ValueError):
    """The message completes a sentence that starts with the shape's number and label."""


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overhang(self, size_wh: tuple[int, int]) -> float:
        """How many pixels they reach beyond the frame; 0 where they lie inside."""
        return max(0, -self.left, -self.top, self.right - size_wh[0], self.bottom - size_wh[1])

    def meet(self, other: "Bounds") -> bool:
        across = self.left <= other.right and other.left <= self.right
        return across and self.top <= other.bottom and other.top <= self.bottom


def rings_of(shape: Shape) -> list[Ring]:
    kind, count = shape.shape_type or "polygon", len(shape.points)
    if kind not in _POINT_COUNTS:
        raise ShapeError(f'is of type "{kind}", which covers no ground')
    fewest, most = _POINT_COUNTS[kind]
    if not fewest <= count <= most:
        need = f"needs {fewest}" if count < fewest else f"has at most {most:,}"
        raise ShapeError(f"has {count:,} point{'s' * (count != 1)}; a {kind} {need}")
    points = np.fromiter(chain.from_iterable(shape.points), float, 2 * count).reshape(-1, 2)
    if not np.abs(points).max() <= MAX_COORDINATE:
        raise ShapeError(f"has a coordinate of {np.abs(points).max():g}")
    if count > MAX_TANGLE and _is_tangled(shapely.LineString(points)):
        raise ShapeError(f"crosses itself, and is over {MAX_TANGLE} times as long as it is wide")

    match kind:
        case "rectangle":
            (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
            return [np.array([(left, top), (right, top), (right, bottom), (left, bottom)])]
        case "circle":
            return [_disc(points[0], math.dist(*points))]
        case "point":
            return [_disc(points[0], STROKE_RADIUS)]
        case "line" | "linestrip":
            ends = np.trunc(points) + 0.5  # LabelMe strokes from the centre of a pixel
            segments = shapely.linestrings(np.stack([ends[:-1], ends[1:]], axis=1))
            strokes = shapely.buffer(segments, STROKE_RADIUS, cap_style="flat")
            return to_rings(shapely.union_all(strokes))
        case "mask":
            return mask_rings(_decode_patch(shape.mask), points.min(axis=0).astype(int))
    return [points]


def mask_rings(mask: NDArray[Any], corner_xy: NDArray[Any]) -> list[Ring]:
    """Outline the set pixels exactly."""
    edges = np.diff(mask.astype(bool), axis=1, prepend=False, append=False)
    if np.count_nonzero(edges) > 4 * MAX_POINTS:
        raise ShapeError(f"is a mask of more than {2 * MAX_POINTS:,} runs")
    rows, columns = np.nonzero(edges)
    for side in (mask != 0, mask == 0) if len(rows) > 2 * MAX_MASK_PARTS else ():
        if cv2.connectedComponents(side.view(np.uint8), connectivity=4)[0] > MAX_MASK_PARTS + 1:
            raise ShapeError(f"is a mask of more than {MAX_MASK_PARTS:,} parts or holes")
    runs = shapely.box(columns[::2], rows[::2], columns[1::2], rows[::2] + 1)
    return [ring + corner_xy for ring in to_rings(shapely.simplify(shapely.union_all(runs), 0))]


def bounds_of(rings: Sequence[Ring]) -> Bounds:
    if not rings:
        return Bounds(0, 0, 0, 0)
    # For so few points, lists are faster.
    xs, ys = (rings[0] if len(rings) == 1 else np.vstack(rings)).T.tolist()
    return Bounds(min(xs), min(ys), max(xs), max(ys))


def require_paintable(rings: Sequence[Ring], size_wh: tuple[int, int]) -> None:
    """The rings lie inside the frame, so only many points can make a long outline."""
    if sum(map(len, rings)) * sum(size_wh) > MAX_OUTLINE and (
        sum(shapely.LineString(np.vstack([ring, ring[:1]])).length for ring in rings) > MAX_OUTLINE
    ):
        raise ShapeError(f"has an outline of more than {MAX_OUTLINE:,} px")


def clip(rings: Sequence[Ring], size_wh: tuple[int, int]) -> list[Ring]:
    return to_rings(_to_geometry(rings) & shapely.box(0, 0, *size_wh))


def subtract(rings: Sequence[Ring], holes: Sequence[Ring]) -> list[Ring]:
    whole, hole = _to_geometry(rings), _to_geometry(holes)
    return to_rings(whole - hole) if whole.intersects(hole) else list(rings)


def to_polygons(rings: Sequence[Ring]) -> Polygons:
    return [ring.round(2).ravel().tolist() for ring in rings]


def to_rle(polygons: Polygons, size_wh: tuple[int, int]) -> Any:
    """pycocotools' run-length code, for `area`, `bbox` and overlaps."""
    codes = coco_mask.frPyObjects(polygons, size_wh[1], size_wh[0])
    while len(codes) > 1:  # a few at a time, or the time grows with the square of their number
        codes = [coco_mask.merge(codes[at : at + 8]) for at in range(0, len(codes), 8)]
    return codes[0]


def _is_tangled(line: Any) -> bool:
    return (
        line.length > MAX_TANGLE * math.dist(line.bounds[:2], line.bounds[2:])
        and not line.is_simple
    )


def _disc(centre: Ring, radius: float) -> Ring:
    corners = min(2048, max(24, math.ceil(8 * math.sqrt(radius))))  # within 0.3 px of the rim
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])


def _decode_patch(text: str | None) -> NDArray[Any]:
    try:
        patch = Image.open(io.BytesIO(base64.b64decode(text or "")), formats=["PNG"])
        if patch.width * patch.height <= MAX_MEGAPIXELS * 1e6:
            return np.asarray(patch if len(patch.getbands()) == 1 else patch.convert("L"))
    except (OSError, ValueError, SyntaxError) as error:
        raise ShapeError("has a mask that is not a base64 PNG") from error
    raise ShapeError(f"has a mask of more than {MAX_MEGAPIXELS} megapixels")


def _to_geometry(rings: Sequence[Ring]) -> Any:
    """Inside is what pycocotools paints: the faces that a ring encloses an odd number of times."""
    parts = []
    for ring in rings:
        polygon = shapely.Polygon(ring)
        if polygon.is_valid:
            parts.append(polygon)
            continue
        edges = shapely.get_parts(shapely.union_all(shapely.LineString(polygon.exterior)))
        faces = shapely.get_parts(shapely.polygonize(edges))
        inner = shapely.get_coordinates(shapely.point_on_surface(faces))
        parts += list(faces[shapely.contains_xy(polygon, inner)])
    return shapely.union_all(parts)


def to_rings(geometry: Any) -> list[Ring]:
    """COCO polygons have no holes, so a short path of no width joins each hole to its outline."""
    rings = []
    for part in shapely.get_parts(geometry):
        if part.area > 0:
            outline = shapely.get_coordinates(part.exterior)[:-1]
            stretches: list[list[Ring]] = [[corner] for corner in outline]
            for interior in part.interiors:
                hole = shapely.get_coordinates(interior)[:-1]
                at = _nearest(outline, hole[0])
                hole = np.roll(hole, -_nearest(hole, outline[at]), axis=0)
                stretches[at] += [hole, hole[0], outline[at]]
            rings.append(np.vstack([piece for stretch in stretches for piece in stretch]))
    return rings


def _nearest(ring: Ring, point: Ring) -> int:
    return int(np.square(ring - point).sum(axis=1).argmin())
