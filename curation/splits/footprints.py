"""Frames as shapes on a plane, which touch where two frames may show the same ground.

A footprint, a picture's outline among those that it matches, a tile's place in its grid and a
frame's place in a sequence are all such shapes, so one way of cutting and buffering serves for all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cropscout.curation.common.groups import Indices, Mask
from cropscout.curation.geo.camera import CORNERS, Floats, Poses, ground_offsets
from cropscout.curation.geo.earth import mercator

CEILING = 120.0  # metres: the legal limit for drones in most countries
STEPS_IN_HEIGHT = 5  # a survey with 80% overlap takes about as many frames over one footprint
# GPS and attitude are only so good: a footprint grows by this, and by this share of the height.
MARGIN_METRES, MARGIN_OF_HEIGHT = 1.0, 0.1
GAP, SHORT_GAP, SHORT_SEQUENCE = 4, 2, 100  # frames
_NORMALS = np.exp(2j * np.pi * np.arange(8) / 8)
_MIN_PIXEL_STEP = 16  # tile numbers this far apart are pixels
_ELSEWHERE = 1e8  # farther than any two frames lie apart


@dataclass(frozen=True)
class Layout:
    """`outlines` are (frame, corner, xy), and NaN for a frame whose place is not known.

    Frames also touch where they are one of the `pairs`, or touch in one of the `others`.
    """

    outlines: Floats
    pairs: Indices = field(default_factory=lambda: np.zeros((0, 2), int))
    others: tuple["Layout", ...] = ()

    @cached_property
    def known(self) -> Mask:
        return np.isfinite(self.outlines.sum(axis=(1, 2)))

    @cached_property
    def shapes(self) -> NDArray[Any]:
        shapes = np.full(len(self.outlines), None)
        shapes[self.known] = shapely.polygons(self.outlines[self.known])
        return shapes

    def touching(self, these: Mask, others: Mask) -> Mask:
        """Which of these frames touch any of the others."""
        asked, found = np.flatnonzero(these & self.known), np.zeros(len(these), bool)
        if len(asked) and (others & self.known).any():
            tree = shapely.STRtree(self.shapes[others & self.known])
            # One neighbour is enough; a season has millions of overlapping pairs.
            near, _ = tree.query_nearest(self.shapes[asked], 1e-6, all_matches=False)
            found[asked[near]] = True
        for own, partner in (self.pairs.T, self.pairs.T[::-1]):
            found[own[these[own] & others[partner]]] = True
        for layout in self.others:
            found |= layout.touching(these & ~found, others)
        return found

    def meeting(self, pairs: Indices) -> Mask:
        """Whether each pair's own outlines do."""
        return np.asarray(shapely.intersects(*self.shapes[pairs.T]))

    def also(self, *others: "Layout") -> "Layout":
        return replace(self, others=(*self.others, *others))

    def apart_by(self, keys: Sequence[object]) -> "Layout":
        """The same shapes, which touch only those with the same key."""
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        own = np.array([numbers[key] for key in keys])
        return Layout(
            self.outlines + own[:, None, None] * np.array([0, _ELSEWHERE]),
            self.pairs[np.equal(*own[self.pairs.T])],
            tuple(each.apart_by(keys) for each in self.others),
        )


def footprints(poses: Poses, sequences: Sequence[Indices]) -> Layout:
    """An octagon around the ground that each frame can show, in metres east and north."""
    if not (placed := np.isfinite(poses.latitude)).any():
        return Layout(np.full((len(placed), 4, 2), np.nan))
    metres, scale = mercator(poses.longitude, poses.latitude)
    centres = metres @ [1, 1j]

    height = poses.height_above_ground.copy()
    for order in sequences:
        own, steps = height[order], np.abs(np.diff(centres[order]))
        moves = steps[steps > 0]
        guess = min(CEILING, STEPS_IN_HEIGHT * np.median(moves)) if len(moves) else CEILING
        height[order] = np.nan_to_num(own, nan=guess if np.isnan(own).all() else np.nanmax(own))

    tilted = poses._replace(height_above_ground=height, heading=np.zeros(len(height)))
    level = tilted._replace(pitch=np.full(len(height), -90.0), roll=np.zeros(len(height)))
    corners = np.hstack([ground_offsets(each, CORNERS) for each in (tilted, level)]) @ [1, 1j]
    reach = np.where(
        np.isnan(poses.heading)[:, None],
        np.abs(corners).max(axis=1, keepdims=True),  # it may face any way
        (corners[:, :, None] / _NORMALS).real.max(axis=1),
    ) + (MARGIN_METRES + MARGIN_OF_HEIGHT * height[:, None])
    # The corners where each of the eight sides meets the next.
    octagons = _NORMALS * (reach + 1j * (np.sqrt(2) * np.roll(reach, -1, axis=1) - reach))
    facing = np.exp(-1j * np.radians(np.nan_to_num(poses.heading))) * scale
    outlines = centres[:, None] + octagons * facing[:, None]
    return Layout(np.stack([outlines.real, outlines.imag], axis=-1))


def sequence_boxes(count: int) -> Floats:
    """Frames in a row, each touching as many on either side as a gap must hold."""
    gap = GAP if count >= SHORT_SEQUENCE else SHORT_GAP
    starts = np.column_stack([np.arange(count), np.zeros(count)])
    return starts[:, None] + CORNERS * (gap + 0.5, 1)


def grid_boxes(places: Indices, side: int) -> Floats:
    """Tiles touch the ring around them, and all that they overlap where the numbers are pixels."""
    steps = np.array([np.median(np.diff(np.unique(axis))) for axis in places.T])
    reach = np.where(steps >= _MIN_PIXEL_STEP, np.maximum(1, np.ceil(side / steps) - 1), 1)
    return ((places - places.min(axis=0)) / steps)[:, None] + CORNERS * (reach + 0.5)
