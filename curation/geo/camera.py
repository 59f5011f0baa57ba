"""Where a pixel lies on level ground, from the camera's height, angles and lens."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cropscout.curation.coco import Capture, Frame

USUAL_FIELD_OF_VIEW = 74.0  # of the 24 mm lens on most survey drones
MIN_HEIGHT = 1.0  # below it, the height is the take-off point's and says nothing
MAX_OFF_NADIR = np.radians(75)  # a flatter ray lands nowhere in particular
CORNERS = np.array([(0.0, 0.0), (1, 0), (1, 1), (0, 1)])
_UNDISTORTING_ROUNDS = 20

Floats = NDArray[np.float64]


class Poses(NamedTuple):
    """`Capture`'s values for each frame, and NaN where the metadata has none."""

    latitude: Floats
    longitude: Floats
    height_above_ground: Floats
    heading: Floats
    pitch: Floats
    roll: Floats
    field_of_view: Floats
    turns: Floats
    position_error: Floats
    width: Floats
    height: Floats
    lens: Floats  # (frame, 7), and zeros for a perfect one

    @property
    def gimballed(self) -> NDArray[np.bool_]:
        """Only a camera that is fixed to its aircraft records a roll."""
        return np.isfinite(self.pitch) & np.isnan(self.roll)

    @property
    def projectable(self) -> NDArray[np.bool_]:
        return np.isfinite(self.latitude + self.height_above_ground + self.heading)

    def among(self, indices: Any) -> "Poses":
        return Poses(*(values[indices] for values in self))


def poses_of(frames: Sequence[Frame]) -> Poses:
    captures, names = [frame.capture or Capture() for frame in frames], Poses._fields[:-3]
    rows = [
        (*(getattr(capture, name) for name in names), *frame.size_wh, *(capture.lens or [0] * 7))
        for frame, capture in zip(frames, captures, strict=True)
    ]
    return poses_from(np.array(rows, dtype=float))


def poses_from(table: Floats) -> Poses:
    """From the columns that `np.column_stack` makes of poses."""
    columns = table.reshape(-1, len(Poses._fields) + 6).T
    poses = Poses._make([*columns[:-7], columns[-7:].T])
    poses.height_above_ground[poses.height_above_ground < MIN_HEIGHT] = np.nan
    return poses


def ground_offsets(poses: Poses, points: Floats) -> Floats:
    """Metres east and north of each camera, as (frame, point, 2).

    `points` are (point, xy), or each frame's own, as shares of the upright picture. A camera
    without a tilt looks straight down, and one without a field of view has the usual one.
    """
    return landing(poses, rays(poses, points))


def rays(poses: Poses, points: Floats) -> tuple[Floats, Floats]:
    """How far right and ahead each ray is, at a distance of one along the camera's axis."""
    long_side, spread = np.maximum(poses.width, poses.height), _spread(poses)
    right = (poses.width / long_side)[:, None] * (points[..., 0] - 0.5)
    ahead = (poses.height / long_side)[:, None] * (0.5 - points[..., 1])
    ahead, right = _turn(ahead, right, 90 * poses.turns)  # back to the sensor's own axes
    x, y = seen = (right - poses.lens[:, 5:6]) * spread, (-ahead - poses.lens[:, 6:]) * spread
    for _ in range(_UNDISTORTING_ROUNDS * poses.lens.any()):
        zoom, across, down = _distortion(poses.lens, x, y)
        x, y = (seen[0] - across) / zoom, (seen[1] - down) / zoom
    return x, -y


def landing(poses: Poses, rays: tuple[Floats, Floats]) -> Floats:
    right, ahead = rays
    right, down = _turn(right, np.ones_like(right), np.nan_to_num(poses.roll))
    down, ahead = _turn(down, ahead, np.nan_to_num(poses.pitch + 90))
    north, east = _turn(ahead, right, poses.heading)
    down = np.maximum(down, np.hypot(east, north) / np.tan(MAX_OFF_NADIR) + 1e-9)
    return np.stack([east, north], axis=-1) * (poses.height_above_ground[:, None] / down)[..., None]


def picture_points(poses: Poses, offsets: Floats) -> Floats:
    """The inverse of `ground_offsets`. Ground that a frame does not show is outside 0 to 1."""
    east, north = np.moveaxis(offsets / poses.height_above_ground[:, None, None], -1, 0)
    ahead, right = _turn(north, east, -poses.heading)
    down, ahead = _turn(np.ones_like(ahead), ahead, -np.nan_to_num(poses.pitch + 90))
    right, down = _turn(right, down, -np.nan_to_num(poses.roll))
    x, y = right / down.clip(min=1e-6), -ahead / down.clip(min=1e-6)
    # Beyond the picture's corners the polynomial turns back, so it is not followed there.
    limit = np.hypot(*rays(poses, CORNERS)).max(axis=1, keepdims=True)
    beyond = np.maximum(1, np.hypot(x, y) / limit)
    zoom, across, below = _distortion(poses.lens, x / beyond, y / beyond)
    right = (x * zoom + across) / _spread(poses) + poses.lens[:, 5:6]
    ahead = -(y * zoom + below) / _spread(poses) - poses.lens[:, 6:]
    ahead, right = _turn(ahead, right, -90 * poses.turns)
    long_side = np.maximum(poses.width, poses.height)
    right, ahead = (
        right * (long_side / poses.width)[:, None],
        ahead * (long_side / poses.height)[:, None],
    )
    return np.stack([0.5 + right, 0.5 - ahead], axis=-1)


def ground_sides(poses: Poses) -> Floats:
    """The metres that each frame's long side would span, straight down and without distortion."""
    return poses.height_above_ground * _spread(poses)[:, 0]


def ground_resolutions(poses: Poses) -> Floats:
    """Metres across a pixel straight below each camera; NaN where that is not known."""
    sides = np.where(np.isnan(poses.field_of_view), np.nan, ground_sides(poses))
    return sides / np.maximum(poses.width, poses.height)


def _spread(poses: Poses) -> Floats:
    degrees = np.nan_to_num(poses.field_of_view, nan=USUAL_FIELD_OF_VIEW)
    return 2 * np.tan(np.radians(degrees) / 2)[:, None]


def _distortion(lens: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Brown's model: the radial factor, and the tangential shifts."""
    k1, k2, p1, p2, k3 = lens.T[:5, :, None]
    square, product = x * x + y * y, 2 * x * y
    zoom = (1 + square * (k1 + square * (k2 + square * k3))).clip(0.5, 2)
    return zoom, p1 * product + p2 * (square + 2 * x * x), p2 * product + p1 * (square + 2 * y * y)


def _turn(a: Floats, b: Floats, degrees: Floats) -> tuple[Floats, Floats]:
    """Rotate each frame's vectors from axis a towards axis b."""
    cos, sin = np.cos(np.radians(degrees))[:, None], np.sin(np.radians(degrees))[:, None]
    return a * cos - b * sin, a * sin + b * cos
