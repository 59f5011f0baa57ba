"""Bundle adjustment on level ground: the poses nearest the recorded ones at which tie points meet.

Any recorded value can be wrong, so one that the pictures contradict loses its weight.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from cropscout.curation.common.groups import Indices, Mask, components
from cropscout.curation.geo.camera import (
    CORNERS,
    USUAL_FIELD_OF_VIEW,
    Floats,
    Poses,
    ground_offsets,
    ground_sides,
    landing,
    rays,
)
from cropscout.curation.geo.earth import beyond, local_metres
from cropscout.curation.geo.orientation import GPS_NOISE, oriented

# Standard deviations. A frame has metres east and north, the logarithm of its height, and degrees
# of heading, pitch and roll. A camera has the logarithm of its zoom, the share by which its stated
# distortion is off, and more k1 and k2.
_HEIGHT, _HEADING, _GIMBAL_TILT, _FIXED_TILT = 0.06, 30.0, 1.5, 7.0
_CAMERA = np.array([0.15, 0.5, 0.05, 0.02])
_TIE = 0.0027  # of a frame's long side
_TOLERANCES = np.geomspace(60, 2, 10)  # of ties in each round, in standard deviations
_PRIOR_TOLERANCE = 4.0
_OUTLIER_WEIGHT = 0.05
_STEP = 1e-4
MOST_GAP = 0.033  # of that side; a pair that stays farther apart was a false match
# Ties are chosen for fitting level ground and are then fitted, so other features are farther apart.
UNFITTED = 3.0
MIN_EVIDENCE = 5  # aligned frames, to say how wrong the others' metadata may be


class Alignment(NamedTuple):
    """`together` counts the frames that each is aligned with, itself included.

    Nine in ten of a frame's features land within `error` metres of where others put them; it is NaN
    where nothing tells. `turned` frames faced another way than their metadata says.
    """

    poses: Poses
    together: Floats
    error: Floats
    turned: Mask

    @classmethod
    def recorded(cls, poses: Poses) -> "Alignment":
        count = len(poses.latitude)
        return cls(poses, np.ones(count), np.full(count, np.nan), np.zeros(count, bool))

    def among(self, at: Any) -> "Alignment":
        return Alignment(self.poses.among(at), self.together[at], self.error[at], self.turned[at])


def align(poses: Poses, cameras: Indices, pairs: Indices, ties: Floats) -> Alignment:
    """`ties` are (pair, side, tie, xy), as shares of the pictures. `cameras` are numbers from 0."""
    count, alone = len(cameras), Alignment.recorded(poses)
    places = local_metres(poses.longitude, poses.latitude)
    heading, height = oriented(poses, places, pairs, ties)
    usable = np.isfinite(heading + height)[pairs[:, 0]]
    if not usable.any():
        return alone
    pairs, ties = pairs[usable], ties[usable]
    quarters = np.nan_to_num((heading - poses.heading + 45) % 360 // 90)
    prior = poses._replace(
        heading=np.where(np.isnan(poses.heading), heading, poses.heading),
        height_above_ground=np.where(
            np.isnan(poses.height_above_ground), height, poses.height_above_ground
        ),
        turns=poses.turns - quarters,
        pitch=np.nan_to_num(poses.pitch, nan=-90),
        roll=np.nan_to_num(poses.roll),
        field_of_view=np.nan_to_num(poses.field_of_view, nan=USUAL_FIELD_OF_VIEW),
    )
    sigmas = np.tile([GPS_NOISE, GPS_NOISE, _HEIGHT, _HEADING, 0, 0], (count, 1))
    sigmas[:, :2] = np.nan_to_num(poses.position_error / 2, nan=GPS_NOISE).clip(min=0.1)[:, None]
    sigmas[:, 4:] = np.where(poses.gimballed, _GIMBAL_TILT, _FIXED_TILT)[:, None]
    start = np.zeros((count, 6))
    start[:, 3] = np.nan_to_num((heading - prior.heading + 45) % 90 - 45)
    bundle = _Bundle(prior, places, cameras, sigmas, pairs, ties)
    moved, gaps = bundle.adjusted(start)

    sound = np.median(gaps, axis=1) < MOST_GAP
    sets = components(count, *pairs[sound].T)
    together = np.bincount(sets)[sets].astype(float)
    aligned, error = together > 1, alone.error
    if aligned.any():
        error = _errors(poses, moved, aligned, pairs[sound], gaps[sound])
    for own, recorded in zip(moved, poses, strict=True):
        own[~aligned] = recorded[~aligned]
    return Alignment(moved, together, error, aligned & (quarters > 0))


def _errors(poses: Poses, moved: Poses, aligned: Mask, pairs: Indices, gaps: Floats) -> Floats:
    """A frame that matched no other may be as wrong as those that did."""
    worst, links = np.zeros(len(aligned)), np.bincount(pairs.ravel(), minlength=len(aligned))
    np.add.at(worst, pairs, np.quantile(gaps, 0.9, axis=1)[:, None])
    shares = np.maximum(worst / links.clip(min=1), np.quantile(gaps, 0.9))
    error = np.where(aligned, UNFITTED * shares * ground_sides(moved), np.nan)
    if (known := aligned & poses.projectable).sum() >= MIN_EVIDENCE:
        before, after = (ground_offsets(each.among(known), CORNERS) for each in (poses, moved))
        error[~aligned] = np.quantile(np.linalg.norm(after - before, axis=2), 0.9)
    return error


class _Bundle:
    """Gauss-Newton. The unknowns are changes to the prior, in standard deviations."""

    def __init__(
        self,
        prior: Poses,
        places: Floats,
        cameras: Indices,
        sigmas: Floats,
        pairs: Indices,
        ties: Floats,
    ) -> None:
        self._prior, self._places, self._cameras, self._sigmas = prior, places, cameras, sigmas
        self._pairs, self._ties = pairs, ties
        own = [
            6 * pairs[..., None] + np.arange(6),
            sigmas.size + 4 * cameras[pairs][..., None] + np.arange(4),
        ]
        self._columns = np.concatenate(own, axis=2).reshape(len(pairs), -1)

    def adjusted(self, start: Floats) -> tuple[Poses, Floats]:
        """The poses, and the ties' gaps as (pair, tie), in frames' sides."""
        values = np.r_[(start / self._sigmas).ravel(), np.zeros(4 * self._cameras.max() + 4)]
        for tolerance in _TOLERANCES:
            values -= self._step(values, tolerance)
        changes = self._changes(values)
        gaps = _gaps(*(self._side(changes, at)[0] for at in range(2)))
        moved, (east, north) = _changed(self._prior, changes), changes.T[:2]
        bearings, metres = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
        longitude, latitude = beyond(moved.longitude, moved.latitude, bearings, metres)
        moved = moved._replace(latitude=latitude, longitude=longitude)
        return Poses(*map(np.copy, moved)), np.linalg.norm(gaps, axis=2) * _TIE

    def _step(self, values: Floats, tolerance: float) -> Floats:
        changes = self._changes(values)
        first, second = (self._side(changes, at, slopes=True) for at in range(2))
        gaps = _gaps(first[0], second[0])
        nudged = [_gaps(each, second[0]) for each in first[1:]]
        nudged += [_gaps(first[0], each) for each in second[1:]]
        weights = 1 / (1 + np.square(gaps / tolerance).sum(axis=2, keepdims=True))
        # Even a faint weight would let one false tie bend the whole flight.
        weights[weights < _OUTLIER_WEIGHT * np.median(weights)] = 0
        slopes = (np.stack(nudged, axis=1) - gaps[:, None]) * (weights / _STEP)[:, None]
        slopes = slopes.reshape(*self._columns.shape, -1)  # (pair, unknown, gap)

        blocks, size = slopes @ slopes.swapaxes(1, 2), len(values)
        rows, columns = np.broadcast_arrays(self._columns[..., None], self._columns[:, None])
        trust = 1 / (1 + np.square(values / _PRIOR_TOLERANCE))
        trust[self._sigmas.size :] = 1  # a camera's are wide already
        normal = sparse.csc_array((blocks.ravel(), (rows.ravel(), columns.ravel())), (size, size))
        pulls = slopes @ (gaps * weights).reshape(len(gaps), -1, 1)
        gradient = np.bincount(self._columns.ravel(), pulls.ravel(), size) + trust * values
        system = (normal + sparse.diags_array(trust)).tocsc()
        return splu(system, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve(gradient)

    def _changes(self, values: Floats) -> Floats:
        """(frame, its six and then its camera's four)."""
        frames, cameras = np.split(values, [self._sigmas.size])
        by_camera = cameras.reshape(-1, 4)[self._cameras] * _CAMERA
        return np.hstack([frames.reshape(-1, 6) * self._sigmas, by_camera])

    def _side(self, changes: Floats, side: int, *, slopes: bool = False) -> list[Floats]:
        """(pair, tie, east and north and side); with `slopes`, also with each unknown nudged."""
        own, points = self._pairs[:, side], self._ties[:, side]
        prior, changes = self._prior.among(own), changes[own]
        sigmas = np.hstack([self._sigmas[own], np.tile(_CAMERA, (len(own), 1))])
        through_lens, found = rays(_changed(prior, changes), points), []
        for nudge in np.vstack([np.zeros(10), _STEP * np.eye(10)])[: 1 + 10 * slopes]:
            poses = _changed(prior, nudged := changes + nudge * sigmas)
            offsets = landing(poses, rays(poses, points) if nudge[6:].any() else through_lens)
            sides = np.broadcast_to(ground_sides(poses)[:, None], offsets.shape[:2])
            found.append(np.dstack([offsets + (self._places[own] + nudged[:, :2])[:, None], sides]))
        return found


def _gaps(first: Floats, second: Floats) -> Floats:
    """As shares of the frames' sides, or shrinking all the frames would close them."""
    return (first - second)[..., :2] / (first + second)[..., 2:] * (2 / _TIE)


def _changed(poses: Poses, changes: Floats) -> Poses:
    _, _, height, heading, pitch, roll, zoom, doubt, k1, k2 = changes.T
    lens = poses.lens * (1 + doubt[:, None])
    lens[:, :2] += np.column_stack([k1, k2])
    half = np.arctan(np.tan(np.radians(poses.field_of_view / 2)) * np.exp(zoom))
    return poses._replace(
        height_above_ground=poses.height_above_ground * np.exp(height),
        heading=poses.heading + heading,
        pitch=poses.pitch + pitch,
        roll=poses.roll + roll,
        field_of_view=2 * np.degrees(half),
        lens=lens,
    )
