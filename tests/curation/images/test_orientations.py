import numpy as np
import pytest

from cropscout.curation.common.errors import UserError
from cropscout.curation.images.orientations import (
    LOSSLESS,
    allowed_orientations,
    orientations_for,
    parse_augment,
)
from tests.helpers import painted

ALL = allowed_orientations(LOSSLESS)


@pytest.mark.parametrize("orientation", ALL)
def test_points_follow_their_pixels(orientation):
    corners = np.array([(5, 3), (40, 3), (40, 10), (12, 10), (12, 30), (5, 30)], float)
    moved = orientation.of_points(corners, (96, 64))
    pixels = painted([corners.ravel().tolist()])
    expected = orientation.of_pixels(pixels)
    assert (painted([moved.ravel().tolist()], orientation.of_size((96, 64))) == expected).all()
    assert (orientation.inverse().of_pixels(expected) == pixels).all()


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("none", ["1234"]),
        ("hflip", ["1234", "2143"]),
        ("VFlip", ["1234", "3412"]),
        ("hflip, vflip", ["1234", "2143", "3412", "4321"]),
        ("rotate", ["1234", "2413", "3142", "4321"]),
    ],
)
def test_each_augmentation_gives_its_pictures(how, expected):
    picture = np.array([["1", "2"], ["3", "4"]])
    allowed = allowed_orientations(parse_augment(how))
    assert sorted("".join(each.of_pixels(picture).ravel()) for each in allowed) == expected


def test_copies_of_a_frame_differ_and_frames_use_all_eight():
    assert len(set(orientations_for("a", 5, LOSSLESS, 0))) == 5
    assert {orientations_for(str(n), 1, LOSSLESS, 0)[0] for n in range(80)} == set(ALL)
    assert len(ALL) == 8


def test_an_unknown_augmentation_names_the_choices():
    with pytest.raises(UserError, match="hflip, vflip, rotate"):
        parse_augment("shear")
