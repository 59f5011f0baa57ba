import numpy as np
import pytest
import shapely
from scipy import special

from cropscout.model.detector import Heat
from cropscout.model.regions import outlines_of

Y, X = np.indices((40, 60)) + 0.5


def heat_of(logits, classes=None):
    cells = special.expit(logits).astype(np.float32)
    return Heat(cells, cells, np.ones((1, 40, 60)) if classes is None else np.stack(classes))


def test_an_outline_is_finer_than_the_cells_and_keeps_its_hole():
    radius = np.hypot(X - 20.3, Y - 18.6)
    [ring] = outlines_of(heat_of(np.minimum(9.4 - radius, radius - 4.2)), 0.5, (240, 160))
    centre = shapely.Point(81.2, 74.4)
    true = centre.buffer(37.6) - centre.buffer(16.8)
    assert (ring.polygon ^ true).area < 0.03 * true.area
    assert ring.centre == pytest.approx((81.2, 74.4), abs=0.5)


def test_touching_plants_of_two_classes_are_two_regions_that_reach_the_frames_edge():
    left = special.expit(25 - X)
    found = outlines_of(heat_of(10 - Y, [left, 1 - left]), 0.5, (60, 40))
    bounds = {each.class_number: each.polygon.bounds for each in found}
    assert bounds == {0: pytest.approx((0, 0, 25, 10)), 1: pytest.approx((25, 0, 60, 10))}


def test_a_peak_below_the_cut_is_still_marked_and_a_sure_frame_is_outlined_whole():
    [peak] = outlines_of(heat_of(-1 - np.hypot(X - 7.5, Y - 30.5)), 0.5, (60, 40))
    assert peak.polygon.bounds == (7, 30, 8, 31) and peak.score == pytest.approx(0.269, abs=1e-3)
    [whole] = outlines_of(heat_of(X + 99), 0.5, (60, 40))
    assert whole.polygon.area == 2400
