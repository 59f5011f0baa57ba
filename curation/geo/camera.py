"""Where a pixel lies on level ground, from the camera's height, angles and field of view."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cropscout.curation.coco import Capture, Frame

USUAL_FIELD_OF_VIEW = 74.0  # of the 24 mm lens on most survey drones
MIN_HEIGHT = 1.0  # below it, the height is the take-off point's and says nothing
MAX_OFF_NADIR = np.radians(75)  # a flatter ray lands nowhere in particular
CORNERS = np.array([(0.0, 0.0), (1, 0), (1, 1), (0, 1)])

Floats = NDArray[np.float64]


class Poses(NamedTuple):
    """One value for each frame, and NaN where the metadata has none."""

    latitude: Floats
    longitude: Floats
    height_above_ground: Floats
    heading: Floats
    pitch: Floats
    roll: Floats
    field_of_view: Floats
    turns: Floats
    width: Floats
    height: Floats

    @property
    def gimballed(self) -> NDArray[np.bool_]:
        """Only a camera that is fixed to its aircraft records a roll."""
        return np.isfinite(self.pitch) & np.isnan(self.roll)


def poses_of(frames: Sequence[Frame]) -> Poses:
    unknown, names = Capture(), Poses._fields[:-2]
    rows = [
        (*(getattr(frame.capture or unknown, name) for name in names), *frame.size_wh)
        for frame in frames
    ]
    poses = Poses(*np.array(rows, dtype=float).reshape(-1, len(Poses._fields)).T)
    poses.height_above_ground[poses.height_above_ground < MIN_HEIGHT] = np.nan
    return poses


def ground_offsets(poses: Poses, points: Floats) -> Floats:
    """Metres east and north of each camera, as (frame, point, 2).

    `points` are (point, xy), or each frame's own, as shares of the upright picture. A camera
    without a tilt looks straight down, and one without a field of view has the usual one.
    """
    long_side = np.maximum(poses.width, poses.height)
    spread = 2 * np.tan(np.radians(np.nan_to_num(poses.field_of_view, nan=USUAL_FIELD_OF_VIEW)) / 2)
    right = (poses.width / long_side * spread)[:, None] * (points[..., 0] - 0.5)
    ahead = (poses.height / long_side * spread)[:, None] * (0.5 - points[..., 1])
    down = np.ones_like(right)

    ahead, right = _turn(ahead, right, 90 * poses.turns)  # back to the sensor's own axes
    right, down = _turn(right, down, np.nan_to_num(poses.roll))
    down, ahead = _turn(down, ahead, np.nan_to_num(poses.pitch + 90))
    north, east = _turn(ahead, right, poses.heading)
    down = np.maximum(down, np.hypot(east, north) / np.tan(MAX_OFF_NADIR) + 1e-9)
    return np.stack([east, north], axis=-1) * (poses.height_above_ground[:, None] / down)[..., None]


def ground_resolutions(poses: Poses) -> Floats:
    """Metres across a pixel straight below each camera; NaN where that is not known."""
    across = 2 * poses.height_above_ground * np.tan(np.radians(poses.field_of_view) / 2)
    return across / np.maximum(poses.width, poses.height)


def _turn(a: Floats, b: Floats, degrees: Floats) -> tuple[Floats, Floats]:
    """Rotate each frame's vectors from axis a towards axis b."""
    cos, sin = np.cos(np.radians(degrees))[:, None], np.sin(np.radians(degrees))[:, None]
    return a * cos - b * sin, a * sin + b * cos
