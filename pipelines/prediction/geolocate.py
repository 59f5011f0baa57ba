"""The places to walk to: each patch with the frames that show it, and what is on no patch."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from cropscout.curation.common.groups import members_by
from cropscout.curation.geo.camera import CORNERS, ground_offsets
from cropscout.curation.geo.earth import Plane
from cropscout.curation.geo.map_files import MapSpot
from cropscout.curation.geo.spots import merge, sightings_in
from cropscout.curation.geo.uncertainty import uncertainty
from cropscout.pipelines.prediction.field_map import FieldMap
from cropscout.pipelines.prediction.journal import Finding


class Place(NamedTuple):
    """`regions` are those that show it, the best first: a finding's key, and an index.

    `patch` is in the map's metres.
    """

    spot: MapSpot
    regions: list[tuple[str, int]]
    patch: Any = None


def locate(placed: Sequence[Finding], field: FieldMap) -> list[Place]:
    """The likeliest first. A patch needs an anomalous frame that outlines it."""
    patches = list(_patches(placed, field))
    found = [
        *patches,
        *_others(placed, field, {key for each in patches for key, _ in each.regions}),
    ]
    found.sort(
        key=lambda each: (not each.patch, -round(each.spot.score, 2), -(each.spot.area_m2 or 0))
    )
    return [each._replace(spot=each.spot._replace(rank=rank)) for rank, each in enumerate(found, 1)]


def _patches(placed: Sequence[Finding], field: FieldMap) -> Iterator[Place]:
    regions = [(at, *each) for at in field.fused for each in enumerate(placed[at].regions)]
    if not regions or not field.patches:
        return
    plane, frames = Plane(field.epsg), np.array([at for at, _, _ in regions])
    aligned = field.alignment.among(frames)
    poses, cameras = plane.cameras(aligned.poses)
    bounds = np.array([each.bounds for _, _, each in regions]).reshape(-1, 2, 2)
    corners = bounds[:, :1] + CORNERS * np.diff(bounds, axis=1)
    offsets = ground_offsets(poses, corners / np.column_stack([poses.width, poses.height])[:, None])
    boxes = shapely.polygons(cameras[:, None] + offsets)
    errors, _ = uncertainty(aligned, np.linalg.norm(offsets.mean(axis=1), axis=1))

    polygons = shapely.from_wkb([each.wkb for each in field.patches])
    region, patch = shapely.STRtree(polygons).query(boxes, "dwithin", 2 * field.cell)
    same = (
        np.array([each.label for _, _, each in regions])[region]
        == np.array([each.label for each in field.patches])[patch]
    )
    region, patch = region[same], patch[same]
    unlike = np.abs(shapely.bounds(boxes)[region] - shapely.bounds(polygons)[patch]).sum(axis=1)
    order = unlike.argsort(kind="stable")
    region, patch, unlike = region[order], patch[order], unlike[order]

    centres = shapely.centroid(polygons)
    centres = np.where(
        shapely.contains(polygons, centres), centres, shapely.point_on_surface(polygons)
    )
    degrees, areas = shapely.get_coordinates(plane.degrees(centres)), shapely.area(polygons)
    for number, own in members_by(patch.tolist()).items():
        seen = [(placed[regions[at][0]], regions[at][1]) for at in region[own]]
        names = list(dict.fromkeys(each.file_name for each, _ in seen))
        stored, error = field.patches[number], errors[region[own]].min()
        spot = _spot(
            degrees[number].tolist(), stored.score, error, names, stored.label, areas[number]
        )
        yield Place(spot, [(each.key, index) for each, index in seen], polygons[number])


def _others(placed: Sequence[Finding], field: FieldMap, on_patches: set[str]) -> Iterator[Place]:
    """Every region of a frame that is not on the map, and the first of one that is on no patch."""
    fused, aligned, sightings = set(field.fused), field.alignment, []
    for at, each in enumerate(placed):
        if each.frame and each.key not in on_patches:
            regions, size = each.regions[: 1 if at in fused else None], each.frame.size_wh
            sightings += sightings_in(
                at,
                aligned.among([at]),
                [each.score for each in regions],
                np.reshape([each.centre for each in regions], (-1, 2)) / size,
                np.array([each.area for each in regions]) / math.prod(size),
            )
    for spot in merge(sightings):
        best, seen = (
            spot.sightings[0],
            [(placed[each.frame], each.region) for each in spot.sightings],
        )
        yield Place(
            _spot(
                (spot.longitude, spot.latitude),
                best.score,
                spot.uncertainty,
                [each.file_name for each, _ in seen],
                placed[best.frame].regions[best.region].label,
                math.pi * best.radius**2 if best.projected else None,
            ),
            [(each.key, index) for each, index in seen],
        )


def _spot(
    degrees: Sequence[float],
    score: float,
    error: float,
    frames: list[str],
    label: str,
    area: float | None,
) -> MapSpot:
    longitude, latitude = degrees
    return MapSpot(
        0,
        round(latitude, 7),
        round(longitude, 7),
        score,
        math.ceil(10 * error) / 10,
        None if area is None else round(2 * math.sqrt(area / math.pi), 2),
        "camera" if area is None else "projected",
        len(frames),
        frames,
        label,
        None if area is None else float(f"{area:.4g}"),
    )
