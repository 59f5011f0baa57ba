"""Puts single regions on the ground, and merges the sightings of one spot in overlapping frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cropscout.curation.geo.alignment import Alignment
from cropscout.curation.geo.camera import MAX_OFF_NADIR, Floats, ground_offsets
from cropscout.curation.geo.earth import beyond, geocentric
from cropscout.curation.geo.uncertainty import gps_error, uncertainty

UNKNOWN_REACH = 60.0  # metres, from a camera whose height is not known


class Sighting(NamedTuple):
    """`frame` and `region` are indices. Without `projected`, the place is only the camera's.

    `slack` is how far another frame may put the same thing, and `radius` is its own size. All
    lengths are metres.
    """

    score: float
    frame: int
    region: int
    latitude: float
    longitude: float
    uncertainty: float
    slack: float
    radius: float
    projected: bool


class Spot(NamedTuple):
    """`sightings` has the highest first."""

    latitude: float
    longitude: float
    uncertainty: float
    sightings: list[Sighting]


def sightings_in(
    frame: int,
    aligned: Alignment,
    scores: Sequence[float],
    centres: Floats,
    areas: Floats,
) -> list[Sighting]:
    """`aligned` is one frame's. `centres` are (region, xy) and `areas` shares, of the picture."""
    pose = aligned.poses
    [latitude], [longitude], [height] = pose.latitude, pose.longitude, pose.height_above_ground
    if np.isnan(latitude) or not len(scores):
        return []
    northward = pose._replace(heading=np.nan_to_num(pose.heading))
    step = 1e-3
    points = np.vstack([centres, *(centres + shift for shift in step * np.eye(2))])
    at, across, down = np.split(ground_offsets(northward, points)[0] @ [1, 1j], 3)
    reach = np.abs(at)
    placed = (reach < 0.999 * height * np.tan(MAX_OFF_NADIR)) & np.isfinite(pose.heading)

    errors, slack = uncertainty(aligned, reach)
    radii = np.sqrt(np.abs(((across - at).conj() * (down - at)).imag) * areas / np.pi) / step
    longitudes, latitudes = beyond(
        longitude, latitude, np.degrees(np.arctan2(at.real, at.imag)), reach
    )
    found = [
        Sighting(
            scores[index],
            frame,
            index,
            float(latitudes[index]),
            float(longitudes[index]),
            float(errors[index]),
            float(slack[index]),
            float(radii[index]),
            True,
        )
        for index in np.flatnonzero(placed).tolist()
    ]
    if not placed.all():
        index = int(np.argmin(placed))
        unknown = UNKNOWN_REACH + gps_error(aligned)[0]
        within = float(np.nan_to_num((reach + errors)[~placed].max(), nan=unknown))
        found.append(
            Sighting(
                scores[index], frame, index, float(latitude), float(longitude), within, 0, 0, False
            )
        )
    return found


def merge(sightings: Sequence[Sighting]) -> list[Spot]:
    """Ranked by score. From the highest down, a spot takes each other frame's nearest sighting."""
    ranked = sorted(sightings, key=lambda each: (-each.score, each.frame, each.region))
    if not ranked:
        return []
    places = geocentric(*np.array([(each.longitude, each.latitude) for each in ranked]).T)
    slacks = np.array([each.slack for each in ranked])
    tree, free = KDTree(places), np.array([each.projected for each in ranked])
    spots = []
    for index, first in enumerate(ranked):
        if not first.projected:
            spots.append(Spot(first.latitude, first.longitude, first.uncertainty, [first]))
        elif free[index]:
            near = np.array(tree.query_ball_point(places[index], 3 * first.slack + first.radius))
            distances = np.linalg.norm(places[near] - places[index], axis=1)
            close = free[near] & (distances <= np.hypot(first.slack, slacks[near]) + first.radius)
            by_frame = {first.frame: index}
            for other in near[close][distances[close].argsort(kind="stable")].tolist():
                by_frame.setdefault(ranked[other].frame, other)
            free[members := sorted(by_frame.values())] = False
            spots.append(_spot([ranked[each] for each in members]))
    return spots


def _spot(sightings: list[Sighting]) -> Spot:
    """The sightings' errors are not independent, so more of them do not shrink the uncertainty."""
    first = sightings[0]
    weights = np.array([each.uncertainty for each in sightings]) ** -2
    apart = np.array(
        [(each.latitude - first.latitude, each.longitude - first.longitude) for each in sightings]
    )
    north, east = np.average((apart + 180) % 360 - 180, axis=0, weights=weights).tolist()
    longitude = (first.longitude + east + 180) % 360 - 180
    return Spot(first.latitude + north, longitude, float(weights.mean() ** -0.5), sightings)
