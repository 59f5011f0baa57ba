"""Lays pictures on one plane, each by a turn, a zoom and a shift, from how pairs of them lie."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.sparse.linalg import splu

from cropscout.curation.common.groups import Indices
from cropscout.curation.geo.camera import Floats

TOLERANCE = 0.15  # of a picture's side: a pair that is this far off has half its weight
_SAME_SCALE = 0.02  # keeps a tilted camera's frames from shrinking along a line

Points = NDArray[np.complex128]  # x + iy


def similarities(
    count: int, pairs: Indices, first: Points, second: Points, turn: Points, inliers: Floats
) -> tuple[Points, Points, Floats]:
    """Each picture's `turns` and `shifts`, and each pair's error, by robust least squares.

    A pair's point z is at `turn * (z - first) + second` in its second picture. Picture i's point z
    is at `turns[i] * z + shifts[i]` on the plane. A picture's side is about 1.
    """
    a, b = pairs.T
    rows = np.arange(len(pairs)).repeat(2)
    difference = sparse.csr_array(
        (np.tile([1.0, -1], len(pairs)), (rows, pairs.ravel())), (len(pairs), count)
    )

    def solved(wanted: NDArray[Any], weights: Floats, pull: float = 1e-8) -> NDArray[Any]:
        """The values whose differences over the pairs are nearest those wanted."""
        weighted = difference.T * weights
        system = splu((weighted @ difference + pull * sparse.eye_array(count)).tocsc())
        return system.solve(weighted @ wanted.real) + 1j * system.solve(weighted @ wanted.imag)

    # Angles wrap around, so a tree of the surest pairs gives the first ones.
    tree = minimum_spanning_tree(sparse.coo_array((1 / inliers, (a, b)), (count, count)))
    in_tree = np.asarray(tree[a, b] + tree[b, a]).ravel() > 0
    angles = solved(np.angle(turn), in_tree.astype(float)).real
    weights = np.minimum(inliers / 30, 1)
    for _ in range(4):
        angles += solved(np.angle(turn / np.exp(1j * (difference @ angles))), weights).real
        turns = np.exp(solved(np.log(np.abs(turn)), weights, _SAME_SCALE).real + 1j * angles)
        gaps = turns[b] * second - turns[a] * first
        shifts = solved(gaps, weights)
        errors = np.abs(difference @ shifts - gaps) / np.abs(turns[a])
        errors += np.abs(np.log(turns[a] / turns[b] / turn)) / 2
        weights = np.minimum(inliers / 30, 1) / (1 + (errors / TOLERANCE) ** 2)
    return turns, shifts, errors
