"""How a frame is cut up: into a grid of tokens, sections of that grid, and tiles of a section.

Sizes and places are in fine tokens. They are all even, so that each coarse token covers exactly
2 by 2 fine ones. Nothing is padded: a length is shared out evenly among its tiles.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

TILE = 16
SECTION = 3 * TILE
TOKENS_ACROSS_SMALL_SHAPE = 2.5
TINY_SHAPE = 16  # pixels
LONG_SIDE_WITHOUT_SHAPES = 2048


class Box(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int

    def slices(self, per_token: float = 1) -> tuple[slice, slice]:
        """Index this box in an array that has `per_token` cells along each fine token."""
        top, left, rows, columns = (int(value * per_token) for value in self)
        return slice(top, top + rows), slice(left, left + columns)


def choose_stride(shape_sides: Sequence[float], scale: float) -> int:
    """The side of the pixel view's cells. Tiny shapes need finer ones."""
    return 2 if shape_sides and np.quantile(shape_sides, 0.25) * scale < TINY_SHAPE else 4


def choose_scale(shape_sides: Sequence[float], frame_sides: Sequence[int], patch: int) -> float:
    """A scale of at most 1 at which small shapes (the lower quartile) still span a few tokens.

    `shape_sides` are the square roots of the shapes' box areas, and `frame_sides` the frames'
    long sides. Steps of √2 keep cached tokens valid when a few labels change.
    """
    if shape_sides:
        wanted = TOKENS_ACROSS_SMALL_SHAPE * patch / max(np.quantile(shape_sides, 0.25), 1)
    else:
        wanted = LONG_SIDE_WITHOUT_SHAPES / np.median(frame_sides)
    filling_one_tile = TILE * patch / np.median(frame_sides)
    return round(min(1.0, 2 ** (round(2 * math.log2(max(wanted, filling_one_tile))) / 2)), 4)


def token_grid(width: int, height: int, scale: float, patch: int) -> tuple[int, int]:
    """The rows and columns of tokens that a frame is resized to; one tile at least."""
    rows, columns = (max(TILE, 2 * round(side * scale / patch / 2)) for side in (height, width))
    return rows, columns


def cut(rows: int, columns: int, most: int) -> list[Box]:
    """A grid's sections, or a section's tiles, row by row, with sides of at most `most`."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = math.ceil(length / most)
        edges = (2 * (length // 2 * index // count) for index in range(count + 1))
        return [(start, end - start) for start, end in itertools.pairwise(edges)]

    return [
        Box(top, left, height, width)
        for top, height in spans(rows)
        for left, width in spans(columns)
    ]


def stitch(boxes: Sequence[Box], parts: Sequence[Tensor]) -> Tensor:
    """Undo `cut` for (row, column, ...) tensors."""
    lines = itertools.groupby(zip(boxes, parts, strict=True), lambda each: each[0].top)
    return torch.cat([torch.cat([part for _, part in line], 1) for _, line in lines])
