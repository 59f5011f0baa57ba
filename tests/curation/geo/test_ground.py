"""Cameras, spots and alignment, against a projection that is worked out another way."""

import math

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from cropscout.curation.geo.alignment import Link, align, features_of, neighbours, ties_between
from cropscout.curation.geo.camera import poses_of
from cropscout.curation.geo.earth import EARTH
from cropscout.curation.geo.spots import merge, sightings_in
from tests.helpers import frame, ground, shot

SIZE = (600, 400)


def taken(east=0, north=0, heading=0.0, **changes):
    return frame(size=SIZE, capture=replace(shot(east, north, heading=heading), **changes))


def pixel_of(picture, east, north):
    """Where a pinhole camera sees a place on the ground, as shares of its picture."""
    capture, origin = picture.capture, shot(0, 0)
    bearing, _, metres = EARTH.inv(
        origin.longitude, origin.latitude, capture.longitude, capture.latitude
    )
    camera = metres * np.array([math.cos(math.radians(bearing)), math.sin(math.radians(bearing))])
    turn = Rotation.from_euler(
        "ZYX", [capture.heading, capture.pitch + 90, capture.roll or 0], degrees=True
    )
    ahead, right, down = turn.inv().apply([*((north, east) - camera), capture.height_above_ground])
    focal = SIZE[0] / 2 / math.tan(math.radians(capture.field_of_view / 2))
    return 0.5 + focal * np.array([right, -ahead]) / down / SIZE


def sightings(index, picture, *points, score=0.9):
    count = len(points)
    return sightings_in(
        index, poses_of([picture]), [score] * count, np.array(points), np.full(count, 1e-4)
    )


def metres_from(found, east, north):
    origin, bearing = shot(0, 0), math.degrees(math.atan2(east, north))
    place = EARTH.fwd(origin.longitude, origin.latitude, bearing, math.hypot(east, north))[:2]
    return EARTH.inv(*place, found.longitude, found.latitude)[2]


@pytest.mark.parametrize("heading", [0, 45, 133, 270])
@pytest.mark.parametrize(("pitch", "roll"), [(-90, None), (-65, None), (-97, 11)])
def test_a_pixel_lands_where_a_pinhole_camera_saw_it(heading, pitch, roll):
    picture = taken(3, -2, heading, pitch=pitch, roll=roll)
    [found] = sightings(0, picture, pixel_of(picture, 8, 4))
    assert found.projected and metres_from(found, 8, 4) < 0.02


@pytest.mark.parametrize("lack", [{"heading": None}, {"height_above_ground": None}, {"pitch": 5}])
def test_without_enough_to_project_the_camera_stands_in_and_says_so(lack):
    [found] = sightings(0, taken(**lack), (0.9, 0.4), (0.1, 0.2))
    assert not found.projected and metres_from(found, 0, 0) < 0.01 and found.uncertainty > 14
    assert not sightings(0, taken(latitude=None, longitude=None), (0.5, 0.5))


def test_sightings_of_one_spot_merge_and_neighbours_stay_apart():
    pictures = [taken(0, 0), taken(2, 4, 90), taken(5, 1, 200)]
    seen = [
        found
        for index, picture in enumerate(pictures)
        for place, score in (((3, 3), 0.7), ((4, 3), 0.9), ((-4, 1), 0.8))
        for found in sightings(index, picture, pixel_of(picture, *place), score=score)
    ]
    spots = merge(seen)
    assert [len(spot.sightings) for spot in spots] == [3, 3, 3]
    assert all(metres_from(*pair) < 0.05 for pair in zip(spots, (4, -4, 3), (3, 1, 3), strict=True))


def test_alignment_brings_a_fixed_wings_sightings_together_near_the_truth():
    random = np.random.default_rng(0)
    true = [taken(8 * x, 8 * y, 180 * x, pitch=-90, roll=0) for x in range(4) for y in range(4)]
    tilts = random.normal(0, 5, (16, 3))
    recorded = poses_of(true)
    for values, errors in zip(recorded[3:6], tilts.T, strict=True):
        values += errors
    links = [
        Link(a, b, [[*pixel_of(true[a], *at), *pixel_of(true[b], *at)] for at in places])
        for a, b in neighbours(recorded)
        for places in [4 * np.add(divmod(a, 4), divmod(b, 4)) + random.uniform(-5, 5, (8, 2))]
    ]
    links[0].ties[0][:2] = 0.9, 0.1  # a false match
    aligned, done = align(recorded, links)

    def error(poses, at):
        pose = type(poses)(*(values[at : at + 1] for values in poses))
        [found] = sightings_in(at, pose, [1], pixel_of(true[at], 12, 12)[None], np.ones(1))
        return metres_from(found, 12, 12)

    before, after = ([error(poses, at) for at in range(16)] for poses in (recorded, aligned))
    assert done.all() and max(after) < 0.1 and np.median(before) > 1


def test_ties_are_found_in_overlapping_pictures_alone():
    first, second = (features_of(ground(0)[:400, left : left + 500]) for left in (0, 200))
    ties = np.array(ties_between(first, second))
    assert ties[:, :2] - ties[:, 2:] == pytest.approx(np.tile([0.4, 0], (8, 1)), abs=0.01)
    assert not ties_between(first, features_of(ground(1)))
    assert not ties_between(first, features_of(np.zeros((50, 50, 3), np.uint8)))
