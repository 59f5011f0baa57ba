import numpy as np

from cropscout.model.targets import ANOMALOUS, IGNORED, NORMAL, UNSCORED, Shapes


def box(left, top, right, bottom):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def test_shapes_are_painted_with_their_own_area_and_ignored_ground_wins():
    shapes = Shapes([box(0, 0, 4, 9), box(2, 1, 8, 4), box(-5, 7, 30, 20)], [IGNORED, 1, 2])
    counts = np.bincount(shapes.painted((10, 9)).ravel())
    assert counts[[1, 2, IGNORED]].tolist() == [4 * 3, 6 * 2, 4 * 9]


def test_targets_mark_covered_grazed_and_ignored_tokens():
    shapes = Shapes([box(10, 0, 31, 10), box(0, 20, 10, 30)], [1, IGNORED])
    targets = shapes.token_targets(shapes.painted((60, 40)), (4, 6))
    assert targets[0].tolist()[1:] == [ANOMALOUS, ANOMALOUS, UNSCORED, NORMAL, NORMAL]
    assert targets[2, 0] == UNSCORED
    assert (targets[2:, 2:] == NORMAL).all()


def test_a_shape_far_smaller_than_a_pixel_still_marks_a_token():
    shapes = Shapes([box(50.1, 30.1, 50.2, 30.2)], [1])
    targets = shapes.token_targets(shapes.painted((160, 160)), (16, 16))
    assert np.argwhere(targets == ANOMALOUS).tolist() == [[3, 5]]
