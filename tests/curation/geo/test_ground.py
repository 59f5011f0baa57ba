"""Cameras, spots and alignment, against a projection that is worked out another way."""

import math

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from cropscout.curation.geo.alignment import Alignment, align
from cropscout.curation.geo.camera import ground_offsets, picture_points, poses_of
from cropscout.curation.geo.earth import EARTH
from cropscout.curation.geo.spots import merge, sightings_in
from cropscout.curation.overlap.features import half_sides
from cropscout.curation.overlap.ties import neighbours, tie_features, ties_between
from tests.helpers import field_picture, frame, shot

LENS = (-0.27, 0.11, 0.001, -0.002, -0.03, 0.01, -0.005)
SIZE = (600, 400)


def taken(east=0, north=0, heading=0.0, **changes):
    return frame(size=SIZE, capture=replace(shot(east, north, heading=heading), **changes))


def pixel_of(picture, east, north):
    """Where OpenCV's camera sees a place on the ground, as shares of its picture."""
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
    lens, still = np.array(capture.lens or [0.0] * 7), np.zeros(3)
    seen = cv2.projectPoints(np.array([[right, -ahead, down]]), still, still, np.eye(3), lens[:5])
    return 0.5 + (focal * seen[0].ravel() + lens[5:] * SIZE[0]) / SIZE


def sightings(index, picture, *points, score=0.9):
    count = len(points)
    return sightings_in(
        index,
        Alignment.recorded(poses_of([picture])),
        [score] * count,
        np.array(points),
        np.full(count, 1e-4),
    )


def metres_from(found, east, north):
    origin, bearing = shot(0, 0), math.degrees(math.atan2(east, north))
    place = EARTH.fwd(origin.longitude, origin.latitude, bearing, math.hypot(east, north))[:2]
    return EARTH.inv(*place, found.longitude, found.latitude)[2]


@pytest.mark.parametrize("heading", [0, 45, 133, 270])
@pytest.mark.parametrize(("pitch", "roll"), [(-90, None), (-65, None), (-97, 11)])
@pytest.mark.parametrize("lens", [(), LENS])
def test_a_pixel_lands_where_the_camera_saw_it(heading, pitch, roll, lens):
    picture = taken(3, -2, heading, pitch=pitch, roll=roll, lens=lens)
    [found] = sightings(0, picture, pixel_of(picture, 8, 4))
    assert found.projected and metres_from(found, 8, 4) < 0.02


@pytest.mark.parametrize("turns", range(4))
def test_ground_goes_back_to_its_pixel_and_far_ground_to_none(turns):
    poses = poses_of([taken(heading=40, pitch=-80, roll=5, lens=LENS, turns=turns)])
    points = np.random.default_rng(0).random((50, 2))
    assert picture_points(poses, ground_offsets(poses, points))[0] == pytest.approx(
        points, abs=1e-3
    )
    far = picture_points(poses, np.arange(30, 300)[None, :, None] * np.array([[[1.0, 0]]]))
    assert (np.abs(far - 0.5).max(axis=2) > 0.5).all()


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


def flight(**changes):
    """Four lines of five frames, and their ties."""
    random = np.random.default_rng(0)
    true = [taken(8 * x, 8 * y, 180 * x % 360, **changes) for x in range(4) for y in range(5)]
    pairs = neighbours(poses_of(true))
    pairs = pairs[
        np.abs(np.subtract(*np.stack(np.divmod(pairs, 5), axis=2).swapaxes(0, 1))).max(axis=1) < 2
    ]
    ties = [
        [[pixel_of(true[own], *at) for at in places] for own in (a, b)]
        for a, b in pairs
        for places in [4 * np.add(divmod(a, 5), divmod(b, 5)) + random.uniform(-5, 5, (12, 2))]
    ]
    return true, pairs, np.array(ties)


def worst_error(true, aligned, turned=()):
    """Of a point 5 m from each camera."""
    errors = []
    for at, picture in enumerate(true):
        place = 8 * np.array(divmod(at, 5)) + [4, 3]
        point = pixel_of(picture, *place)
        point = 1 - point if at in turned else point
        [found] = sightings_in(at, aligned.among([at]), [1], point[None], np.ones(1))
        errors.append(metres_from(found, *place))
    return max(errors)


def test_alignment_corrects_a_fixed_wings_tilt_in_spite_of_false_matches():
    true, pairs, ties = flight(roll=0)
    recorded, random = poses_of(true), np.random.default_rng(0)
    for values in (recorded.heading, recorded.pitch, recorded.roll):
        values += random.normal(0, 5, 20)
    ties[0, 0, 0] = 0.9, 0.1
    ties[7, 0] += 0.2  # as crop rows can, a whole pair is off
    assert worst_error(true, Alignment.recorded(recorded)) > 2
    aligned = align(recorded, np.zeros(20, int), pairs, ties)
    assert (aligned.together == 20).all() and worst_error(true, aligned) < 0.15


@pytest.mark.parametrize("turned", [range(0, 20, 3), range(20)])
def test_frames_that_face_against_their_metadata_are_turned(turned):
    true, pairs, ties = flight()
    ties = np.where(np.isin(pairs, turned)[..., None, None], 1 - ties, ties)
    aligned = align(poses_of(true), np.zeros(20, int), pairs, ties)
    assert np.flatnonzero(aligned.turned).tolist() == list(turned)
    assert worst_error(true, aligned, turned) < 0.05


@pytest.mark.parametrize(
    ("real", "recorded"),
    [
        ({}, {"heading": None, "height_above_ground": None, "pitch": None, "field_of_view": None}),
        ({}, {"height_above_ground": 27}),
        ({}, {"lens": LENS}),
        ({"lens": (-0.1, 0, 0, 0, 0, 0, 0)}, {"lens": ()}),
    ],
)
def test_the_pictures_make_up_for_a_tag_that_is_missing_or_wrong(real, recorded):
    true, pairs, ties = flight(**real)
    poses = poses_of([replace(each, capture=replace(each.capture, **recorded)) for each in true])
    assert worst_error(true, align(poses, np.zeros(20, int), pairs, ties)) < 0.1


def test_a_frame_that_matches_nothing_is_as_uncertain_as_the_others_metadata_was_wrong():
    true, pairs, ties = flight()
    ties = np.where((pairs % 3 == 1)[..., None, None], 1 - ties, ties)
    linked = (pairs > 0).all(axis=1)
    aligned = align(poses_of(true), np.zeros(20, int), pairs[linked], ties[linked])
    assert aligned.together[0] == 1 and aligned.error[0] > 20 and aligned.error[1:].max() < 0.1


def test_lines_of_dense_frames_are_neighbours_and_far_frames_are_not():
    frames = [taken(15 * line, step / 2) for line in range(2) for step in range(30)]
    pairs = neighbours(poses_of([*frames, taken(4000, 0)]))
    assert (np.not_equal(*(pairs // 30).T)).sum() >= 30 and pairs.max() == 59


def test_ties_are_found_in_overlapping_pictures_alone():
    def ties(first, second):
        return ties_between(tie_features(first), tie_features(second), half_sides([(500, 400)] * 2))

    field = field_picture(0, (700, 400))
    found = np.array(ties(field[:, :500], field[:, 200:]))
    assert found[:, :2] - found[:, 2:] == pytest.approx(np.tile([0.4, 0], (12, 1)), abs=0.01)
    assert not ties(field[:, :500], field_picture(1, (500, 400)))
    assert not ties(field[:, :500], np.zeros((400, 500, 3), np.uint8))
