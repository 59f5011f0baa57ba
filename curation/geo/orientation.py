"""Which way each frame faces, from the pictures and the GPS track, whatever it has recorded."""

import numpy as np

from cropscout.curation.common.groups import Indices, components, members_by
from cropscout.curation.geo.camera import Floats, Poses, ground_offsets
from cropscout.curation.geo.similarities import Points, similarities

GPS_NOISE = 1.0  # metres, between the fixes of one flight
SURE_TRACK = 0.15  # the error of a turn in radians, and of a zoom, at which the track decides them


def oriented(poses: Poses, places: Floats, pairs: Indices, ties: Floats) -> tuple[Floats, Floats]:
    """Each frame's heading and height. They are NaN where neither it nor its set can tell.

    `places` are the cameras' in metres, and `ties` are (pair, side, tie, xy).
    """
    count, height = len(places), poses.height_above_ground
    unit = poses._replace(heading=np.zeros(count), height_above_ground=np.ones(count))
    p, q = (ground_offsets(unit.among(pairs[:, at]), ties[:, at]) @ [1, 1j] for at in range(2))
    first, second = p.mean(axis=1), q.mean(axis=1)
    p, q = p - first[:, None], q - second[:, None]
    turn = (q * p.conj()).sum(axis=1) / (p * p.conj()).sum(axis=1)
    turns, shifts, _ = similarities(count, pairs, first, second, turn, np.full(len(pairs), 30.0))

    recorded, track = np.exp(-1j * np.radians(poses.heading)), np.asarray(places @ [1, 1j], complex)
    noise = np.fmax(GPS_NOISE, poses.position_error / 2)
    found = np.full(count, np.nan, complex)
    for own in members_by(components(count, *pairs.T).tolist()).values():
        if len(own) > 1:
            whole = _by_track(shifts[own], track[own], noise[own])
            whole = whole or _by_majority(recorded[own] * height[own] / turns[own])
            found[own] = whole * turns[own]
    return -np.degrees(np.angle(found)), np.abs(found)


def _by_track(laid_out: Points, track: Points, noise: Floats) -> complex | None:
    """The turn and zoom that put the cameras on their GPS track, if it is long enough to tell."""
    laid_out, track = laid_out - laid_out.mean(), track - track.mean()
    whole = (track * laid_out.conj()).sum() / max(np.square(np.abs(laid_out)).sum(), 1e-9)
    error = max(noise.mean(), float(np.abs(track - whole * laid_out).mean()))
    return complex(whole) if error < SURE_TRACK * np.linalg.norm(whole * laid_out) else None


def _by_majority(votes: Points) -> complex:
    """The vote that is nearest to all the others."""
    votes = votes[np.isfinite(votes)][:200]
    return complex(
        votes[np.abs(votes[:, None] - votes).sum(axis=1).argmin()] if len(votes) else np.nan
    )
