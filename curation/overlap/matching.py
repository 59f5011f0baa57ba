"""Verifies that two pictures show the same ground, and finds how one lies on the other."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from cropscout.curation.geo.camera import CORNERS, Floats
from cropscout.curation.overlap.features import BITS, Features

# Inliers in distinct places. In 4,000 look-alike pairs, other ground gave 9 at most.
MIN_INLIERS, SURE_INLIERS = 10, 12
RATIO = 0.92  # of the second best's distance. A crop row's plants are all alike, and so fail it
TOLERANCE = 0.03  # of a picture's side: room for tilt, and for tall plants seen from close by
UNMOVED = 0.014
MOST_ZOOM = 4
MIN_SPREAD = 0.08  # of the shared area must lie between the inliers
MIN_UNMOVED = 0.1  # of the features

Places = NDArray[np.float32]


class Match(NamedTuple):
    """With each xy as x + iy, a point z of one picture is at `turn * (z - first) + second`."""

    first: list[float]
    second: list[float]
    turn: list[float]
    inliers: int


def match_pictures(a: Features, b: Features, halves: Floats) -> Match | None:
    """`halves` are the two pictures' `half_sides`."""
    return _verified(*candidate_matches(a, b, halves[0]), halves)


def candidate_matches(a: Features, b: Features, half: Floats) -> tuple[Places, Places]:
    """Where each lies in the two pictures. Many are false. `half` is the first one's."""
    if min(len(a), len(b)) < MIN_INLIERS:
        return np.zeros((0, 2), np.float32), np.zeros((0, 2), np.float32)
    p, q = _mutual_matches(a, b)
    # A logo, a timestamp or the vehicle stays where it is over any ground. With a camera that
    # stands still, everything does.
    unmoved = np.hypot(*(p - q).T) < UNMOVED
    still = unmoved.sum() > MIN_UNMOVED * min(len(a), len(b)) and _fills(p[unmoved], half)
    return p[unmoved == still], q[unmoved == still]


def _mutual_matches(a: Features, b: Features) -> tuple[Places, Places]:
    first, second = (
        np.unpackbits(np.ascontiguousarray(each["bits"]).view(np.uint8), axis=1) - np.float32(0.5)
        for each in (a, b)
    )
    agreement = first @ second.T  # a quarter of the bits that agree, less those that differ
    rows, nearest = np.arange(len(a)), agreement.argmax(axis=1)
    best = agreement[rows, nearest]
    mutual = best >= agreement.max(axis=0)[nearest]
    agreement[rows, nearest] = -BITS
    clear = mutual & (BITS / 4 - best < RATIO * (BITS / 4 - agreement.max(axis=1)))
    # SIFT describes one place twice where two directions stand out.
    pairs = np.unique(
        np.hstack([a["xy"][clear], b["xy"][nearest[clear]]]).astype(np.float32), axis=0
    )
    return pairs[:, :2].copy(), pairs[:, 2:].copy()


def _verified(p: Places, q: Places, halves: Floats) -> Match | None:
    if len(p) < MIN_INLIERS:
        return None
    # Two points fix a turn, a zoom and a shift, so few tries find them among many false matches.
    affine, near = cv2.estimateAffinePartial2D(p, q, ransacReprojThreshold=TOLERANCE, maxIters=600)
    if affine is None or not 1 / MOST_ZOOM < np.hypot(*affine[:, 0]) < MOST_ZOOM:
        return None
    p, q = p[near.ravel() > 0], q[near.ravel() > 0]
    inliers = min(len(np.unique((each / TOLERANCE).round(), axis=0)) for each in (p, q))
    if inliers < MIN_INLIERS:
        return None
    # One object that is in both, such as a sign or a tractor, says nothing of the ground around it.
    corners = (CORNERS * 2 - 1) * halves[0] @ affine[:, :2].T + affine[:, 2]
    shared = shapely.clip_by_rect(shapely.Polygon(corners), *-halves[1], *halves[1]).area
    if cv2.contourArea(cv2.convexHull(q)) < MIN_SPREAD * shared:
        return None
    return Match(p.mean(axis=0).tolist(), q.mean(axis=0).tolist(), affine[:, 0].tolist(), inliers)


def _fills(points: Places, half: Floats) -> bool:
    """Whether they are in most cells of a grid, and not only along the edges or in a corner."""
    cells = ((points / half + 1) * 2.5).clip(0, 4).astype(int)
    return len(np.unique(cells, axis=0)) > 17
