"""How far off a position may be. Each figure is one that it is nearly always within."""

import numpy as np

from cropscout.curation.geo.alignment import Alignment
from cropscout.curation.geo.camera import Floats

GPS_METRES, GPS_DRIFT_METRES = 2.0, 1.0  # the errors of one flight's fixes move together
RTK_METRES = 0.2  # a receiver that claims less has corrections, and others flatter themselves
GIMBAL_TILT, FIXED_CAMERA_TILT = np.radians(1.5), np.radians(12)
OF_REACH, GUESSED_LENS = 0.06, 0.25  # shares of the distance from the camera: height and heading


def uncertainty(frames: Alignment, reach: Floats) -> tuple[Floats, Floats]:
    """Of ground this far from each frame's camera: in the world, and against other frames."""
    poses, height = frames.poses, frames.poses.height_above_ground
    tilt = np.where(poses.gimballed | (frames.together > 1), GIMBAL_TILT, FIXED_CAMERA_TILT)
    lens = np.where(np.isnan(poses.field_of_view), GUESSED_LENS, OF_REACH)
    aim = np.hypot(tilt * (height + reach**2 / height), reach * lens) / np.sqrt(frames.together)
    slack = np.where(
        frames.together > 1, frames.error, np.fmax(frames.error, np.hypot(aim, GPS_DRIFT_METRES))
    )
    return np.hypot(gps_error(frames), np.hypot(aim, np.nan_to_num(frames.error))), slack


def gps_error(frames: Alignment) -> Floats:
    """Aligned frames average out what is random, such as rounding."""
    stated = frames.poses.position_error
    return np.where(
        stated < RTK_METRES, stated, np.fmax(GPS_METRES, stated / np.sqrt(frames.together))
    )
