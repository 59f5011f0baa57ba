"""Fusion, on probabilities that are painted and so are known."""

import itertools

import cv2
import numpy as np
import pytest
import rasterio
import shapely

from cropscout.curation.common.parallel import untracked
from cropscout.curation.geo.camera import poses_of
from cropscout.curation.geo.fusion import write_heat
from cropscout.curation.geo.patches import patches_in
from cropscout.curation.geo.rasters import Grid
from cropscout.curation.geo.warping import Warper
from tests.helpers import frame, shot

SIDE, CELL = 400, 0.02  # a frame is 8 m wide
HEIGHT = SIDE * CELL / 2 / np.tan(np.radians(37))


def fused(tmp_path, truth, step, noise=0.0, change=lambda at, bands: None):
    """`truth` is (class, y, x). The frames start a side outside it, and their places are off."""
    padded = np.pad(truth, [(0, 0), (SIDE, SIDE), (SIDE, SIDE)])
    corners = np.array(
        list(itertools.product(*(range(0, side - SIDE + 1, step) for side in padded.shape[1:])))
    )
    places = (corners[:, ::-1] - SIDE / 2) * (CELL, -CELL)
    places += np.random.default_rng(0).normal(0, noise, places.shape)
    poses = poses_of([frame(size=(SIDE, SIDE), capture=shot(0, 0, height=HEIGHT))] * len(corners))
    warper = Warper(poses, places, np.ones(len(places)))

    def bands(at):
        y, x = corners[at]
        change(corners[at], own := padded[:, y : y + SIDE, x : x + SIDE].copy())
        return {
            number: np.dstack([each, (each > 127) * np.uint8(255)])
            for number, each in enumerate(own)
        }

    grid, path = Grid.over(shapely.union_all(warper.footprints), 32632, CELL), tmp_path / "heat.tif"
    cuts = write_heat(path, grid, warper, ["a", "b"][: len(truth)], bands, 0.5, untracked)
    return patches_in(path, grid, grid.tiles(warper.footprints), cuts)


@pytest.mark.parametrize("step", [400, 200, 100])
def test_small_plants_keep_their_area_at_any_overlap_though_looks_do_not_coincide(tmp_path, step):
    truth = np.zeros((2, 400, 400), np.uint8)
    for number, centre in enumerate(itertools.product(range(20, 400, 40), repeat=2)):
        cv2.circle(truth[number % 2], centre, 3 + 4 * (number % 2), 250, -1)
    patches = fused(tmp_path, truth, step, noise=0.04)
    for number in range(2):
        areas = [each.polygon.area for each in patches if each.class_number == number]
        assert sum(areas) == pytest.approx((truth[number] > 0).sum() * CELL**2, rel=0.05)
        assert len(areas) == pytest.approx(50, abs=5)


def test_a_patch_over_several_tiles_is_one_and_lies_where_it_was_seen(tmp_path):
    truth = np.zeros((1, 800, 800), np.uint8)
    truth[0, 100:750, 200:760], truth[0, 300:350, 300:350], truth[0, 700, 700] = 200, 0, 255
    [patch] = fused(tmp_path, truth, 400)
    expected = shapely.box(4, -15, 15.2, -2) - shapely.box(6, -7, 7, -6)
    assert (patch.polygon ^ expected).area < 0.05 and patch.score == 1


def test_what_one_look_of_many_saw_is_dropped(tmp_path):
    def false_alarm(corner, bands):
        if tuple(corner) == (400, 400):
            bands[0, 150:170, 150:170] = 255

    nothing = np.zeros((1, 400, 400), np.uint8)
    assert len(fused(tmp_path, nothing, 400, change=false_alarm)) == 1
    assert not fused(tmp_path, nothing, 100, change=false_alarm)
    with rasterio.open(tmp_path / "heat.tif") as file:
        assert 0.05 < np.nanmax(file.read()) < 0.25
