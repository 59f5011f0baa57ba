import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cropscout.model.tiling import SECTION, TILE, choose_scale, cut, stitch, token_grid


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([0.25, 0.7071, 1]))
def test_tiles_cover_every_token_of_any_frame_once(width, height, scale):
    grid = token_grid(width, height, scale, patch=14)
    covered = np.zeros(grid, int)
    for section in cut(*grid, SECTION):
        assert min(section[2:]) >= TILE and max(section[2:]) <= SECTION
        for tile in cut(section.rows, section.columns, TILE):
            assert not any(value % 2 for value in (*section, *tile))
            assert min(tile[2:]) >= TILE // 2 and max(tile[2:]) <= TILE
            covered[section.slices()][tile.slices()] += 1
    assert (covered == 1).all()


@given(st.integers(8, 60), st.integers(8, 60), st.sampled_from([TILE, SECTION]))
def test_stitching_undoes_cutting(rows, columns, most):
    grid = torch.arange(4.0 * rows * columns).view(2 * rows, 2 * columns)
    boxes = cut(*grid.shape, most)
    assert stitch(boxes, [grid[box.slices()] for box in boxes]).equal(grid)


@pytest.mark.parametrize(
    ("shapes", "frame", "scale"),
    [
        ([10], 8192, 1),
        ([140, 150, 900], 8192, 0.25),
        ([], 8192, 0.25),
        ([], 640, 1),
        ([440], 448, 0.5),
    ],
)
def test_the_scale_follows_the_small_shapes(shapes, frame, scale):
    assert choose_scale(shapes, [frame], patch=14) == scale
