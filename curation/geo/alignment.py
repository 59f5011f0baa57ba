"""Corrects the poses of frames from a camera without a gimbal, by the ground that they share.

A fixed wing's recorded tilt is several degrees off, which is many metres on the ground.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from cropscout.curation.geo.camera import Floats, Poses, ground_offsets
from cropscout.curation.geo.earth import beyond, local_metres
from cropscout.curation.images.load import Pixels, fit_within

SIDE, FEATURES = 720, 1000
NEIGHBOURS, MIN_MATCHES, TIES = 8, 15, 8
# Each value's standard deviation: metres east and north, and then these fields of a pose.
_FIELDS = ("height_above_ground", "heading", "pitch", "roll")
_SIGMA = np.array([3.0, 3.0, 4.0, 12.0, 6.0, 6.0])
_TIE_SIGMA = 0.005  # of the height
_ROUNDS = 12
_OUTLIER_WEIGHT = 0.1

Features = NDArray[np.float16]  # a row is x and y, as shares of the picture, and a descriptor


class Link(NamedTuple):
    """`ties` are (x, y, x, y): one thing in two frames, as shares of their pictures."""

    first: int
    second: int
    ties: Sequence[Sequence[float]]


def needs_alignment(poses: Poses) -> NDArray[np.bool_]:
    """The frames that can be put on the ground, but only roughly."""
    return (
        np.isfinite(poses.latitude + poses.height_above_ground + poses.heading) & ~poses.gimballed
    )


def features_of(pixels: Pixels) -> Features:
    size = fit_within((pixels.shape[1], pixels.shape[0]), SIDE)
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    points, descriptors = cv2.SIFT.create(FEATURES, 3, 0.01).detectAndCompute(grey, None)
    if not points:
        return np.zeros((0, 130), np.float16)
    places = (np.array([point.pt for point in points]) + 0.5) / size
    return np.hstack([places, descriptors]).astype(np.float16)


def neighbours(poses: Poses) -> Iterator[tuple[int, int]]:
    """The pairs of frames that may overlap."""
    centres = _centres(poses)
    distances, nearest = KDTree(centres).query(centres, NEIGHBOURS + 1)
    near = np.argwhere(distances < 1.5 * poses.height_above_ground[:, None])
    pairs = {tuple(sorted((int(own), int(nearest[own, rank])))) for own, rank in near}
    return ((first, second) for first, second in sorted(pairs) if first != second)


def ties_between(first: Features, second: Features) -> list[list[float]]:
    """A few matches, spread over those that one view of level ground explains."""
    if min(len(first), len(second)) < MIN_MATCHES:
        return []
    a, b = first.astype(np.float32), second.astype(np.float32)
    found = cv2.BFMatcher().knnMatch(a[:, 2:], b[:, 2:], k=2)
    clear = [
        (best.queryIdx, best.trainIdx)
        for best, other in found
        if best.distance < 0.8 * other.distance
    ]
    matches = np.unique([(*a[own, :2], *b[other, :2]) for own, other in clear], axis=0)
    if len(matches) < MIN_MATCHES:
        return []
    _, fitting = cv2.findHomography(matches[:, :2], matches[:, 2:], cv2.USAC_FAST, 3 / SIDE)
    kept = matches[:0] if fitting is None else matches[fitting.ravel() > 0]
    if min(len(np.unique(side, axis=0)) for side in np.hsplit(kept, 2)) < MIN_MATCHES:
        return []
    return kept[np.linspace(0, len(kept) - 1, TIES).astype(int)].astype(float).round(4).tolist()


def align(poses: Poses, links: Sequence[Link]) -> tuple[Poses, NDArray[np.bool_]]:
    """The poses nearest the recorded ones at which the ties meet, and which frames have any."""
    count = len(poses.latitude)
    if not links:
        return poses, np.zeros(count, bool)
    poses = poses._replace(
        pitch=np.nan_to_num(poses.pitch, nan=-90), roll=np.nan_to_num(poses.roll)
    )
    owners = np.array([link[:2] for link in links for _ in link.ties]).T  # (side, tie)
    points = np.array([tie for link in links for tie in link.ties]).reshape(-1, 2, 2).swapaxes(0, 1)
    centres = _centres(poses)

    def landing(changes: Floats) -> Floats:
        """(side, tie, east and north)."""
        own = Poses(*(values[owners.ravel()] for values in _changed(poses, changes)))
        offsets = ground_offsets(own, points.reshape(-1, 1, 2)).reshape(points.shape)
        return (centres + changes[:, :2])[owners] + offsets

    # Gauss-Newton, in units of each value's sigma. A tie that stays far off loses its weight.
    moves, ties = np.zeros((count, 6)), owners.shape[1]
    rows, columns = np.broadcast_arrays(
        np.arange(2 * ties).reshape(ties, 2),
        6 * owners[..., None] + np.arange(6).reshape(6, 1, 1, 1),
    )
    sigma = _TIE_SIGMA * poses.height_above_ground[owners[0], None]
    for tolerance in np.geomspace(50, 2, _ROUNDS):
        now = landing(moves * _SIGMA)
        slopes = (
            np.stack([landing((moves + step) * _SIGMA) - now for step in 1e-4 * np.eye(6)]) / 1e-4
        )
        gaps = (now[0] - now[1]) / sigma
        weight = 1 / (1 + np.square(gaps / tolerance).sum(axis=1, keepdims=True))
        # Even a faint weight would let one false tie bend the whole flight.
        weight = np.where(weight < _OUTLIER_WEIGHT * np.median(weight), 0, weight)
        slopes *= np.array([1, -1]).reshape(2, 1, 1) * weight / sigma
        system = sparse.csr_array(
            (slopes.ravel(), (rows.ravel(), columns.ravel())), (2 * ties, 6 * count)
        )
        normal = system.T @ system + sparse.eye_array(6 * count)
        step = spsolve(normal.tocsc(), system.T @ (gaps * weight).ravel() + moves.ravel())
        moves -= step.reshape(count, 6)

    changes = moves * _SIGMA
    east, north = changes[:, :2].T
    longitude, latitude = beyond(
        poses.longitude, poses.latitude, np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    )
    moved = _changed(poses, changes)._replace(latitude=latitude, longitude=longitude)
    return moved, np.isin(np.arange(count), owners)


def _changed(poses: Poses, changes: Floats) -> Poses:
    return poses._replace(
        **{name: getattr(poses, name) + changes[:, at] for at, name in enumerate(_FIELDS, 2)}
    )


def _centres(poses: Poses) -> Floats:
    return local_metres(poses.longitude, poses.latitude)
