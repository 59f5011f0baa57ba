"""Folds for cross-validation, by the rules of the split."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from cropscout.curation.coco import Polygons
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.groups import Indices, Mask, components, members_by
from cropscout.curation.labels.geometry import to_polygons, to_rings
from cropscout.curation.splits.assign_groups import assign_groups
from cropscout.curation.splits.footprints import Layout
from cropscout.curation.splits.frame_index import FrameIndex
from cropscout.curation.splits.spatial_cut import runs

MIN_RUN = 5  # frames
MOST_SHARED = 0.9  # of a frame
_MARGIN = 0.02  # of a frame's side, for the parallax of tall plants
CUT_METHODS = ("ground", "sequence", "tiles")


@dataclass(frozen=True)
class Folds:
    """`numbers` is each frame's fold, or -1. `cut` says that groups had to be cut into runs."""

    numbers: Indices
    cut: bool
    _grouped: "Grouped"

    def training(self, fold: int) -> Mask:
        """The other folds' frames, but for the neighbours and duplicates of this one's."""
        return self._grouped.apart_from(self.numbers == fold, self.numbers >= 0)


@dataclass(frozen=True)
class Grouped:
    """A split's frames, with what keeps them together. Duplicates share their key."""

    frame_index: FrameIndex
    method: str
    groups: Sequence[str]
    duplicate_keys: Sequence[str]
    by_token: bool
    automatic: bool  # with groups that a user chose, overlap between them is the user's choice

    def apart_from(self, held: Mask, among: Mask) -> Mask:
        """Those among these frames that may be trained on while the held ones are scored."""
        others = among & ~held & ~np.isin(self._duplicate_numbers, self._duplicate_numbers[held])
        for layout in self._layouts:
            others &= ~layout.touching(others, held)
        return others

    def shared_ground(self, held: Mask, among: Mask) -> dict[int, Polygons]:
        """For frames that touch the held ones, the ground that they may share, in their pixels.

        Only the pictures can say where that is. So a frame is left out if it touches a held one
        that they do not connect it with, and also if little else of it remains.
        """
        frame_index, found = self.frame_index, {}
        graph, shapes = frame_index.graph, frame_index.pictures.shapes
        sets = components(len(held), *graph.pairs.T)
        among = among & ~np.isin(self._duplicate_numbers, self._duplicate_numbers[held])
        for number in np.intersect1d(sets[held], sets[among]):
            near = np.flatnonzero(held & (sets == number))
            tree = shapely.STRtree(shapes[near])
            placed = self.apart_from(held & (sets != number), among & (sets == number))
            for index in np.flatnonzero(placed).tolist():
                others = near[tree.query(shapes[index], "intersects")]
                shared = shapely.union_all(shapely.polygons(graph.shown_in(index, others)))
                shared = shared.buffer(graph.growth[index].max() / 2 - 0.5 + _MARGIN, 2)
                if (shared := shared & shapely.box(0, 0, 1, 1)).area < MOST_SHARED:
                    size_wh = frame_index.frames[index].size_wh
                    found[index] = to_polygons([ring * size_wh for ring in to_rings(shared)])
        return found

    def members(self, among: Mask) -> list[Indices]:
        found = (own[among[own]] for _, own in sorted(members_by(self.groups).items()))
        return [own for own in found if len(own)]

    def pieces(self, among: Mask, count: int) -> list[Indices]:
        """The groups, with the largest cut into runs until there are `count`, if that can be."""
        groups = self.members(among)
        shares = [(-float(len(own)), index, 1) for index, own in enumerate(groups)]
        heapq.heapify(shares)
        for _ in range(count - len(groups)):
            _, index, pieces = shares[0]
            if len(groups[index]) < MIN_RUN * (pieces + 1):
                break
            heapq.heapreplace(shares, (-len(groups[index]) / (pieces + 1), index, pieces + 1))
        counts = {index: pieces for _, index, pieces in shares}
        return [run for at, own in enumerate(groups) for run in runs(self._within, own, counts[at])]

    def folds(self, among: Mask, count: int, seed: int, pieces_wanted: int = 0) -> Folds:
        pieces = self.pieces(among, max(count, pieces_wanted))
        if len(pieces) < count:
            raise UserError(
                f"{count} folds are too many for {among.sum():,} frames in "
                f"{len(self.members(among))} groups: {len(pieces)} are possible."
            )
        weights = np.eye(2)[self.frame_index.anomalous.astype(int)] + self.by_token
        counts = np.array([weights[own].sum(axis=0) for own in pieces])
        shares, random = np.full(count, 1 / count), np.random.default_rng(seed)
        assigned = (
            np.arange(count)
            if len(pieces) == count
            else assign_groups(counts, np.zeros((count, 2)), shares, random)
        )
        numbers = np.full(len(among), -1)
        for own, fold in zip(pieces, assigned, strict=True):
            numbers[own] = fold

        cut = len(pieces) > len(self.members(among)) or self.method in CUT_METHODS
        return Folds(numbers, cut, self)

    @cached_property
    def _duplicate_numbers(self) -> Indices:
        return np.unique(self.duplicate_keys, return_inverse=True)[1]

    @cached_property
    def _layouts(self) -> list[Layout]:
        frame_index = self.frame_index
        layouts = [self._within]
        if self.method not in CUT_METHODS:
            layouts = [self._within.apart_by(self.groups)]  # for groups that are cut into runs
        if self.method == "field":
            layouts.append(frame_index.ground)
        elif self.automatic or (
            frame_index.positioned and frame_index.timed_flights and self.method not in CUT_METHODS
        ):
            layouts.append(frame_index.ground_by_day)
        return layouts

    @property
    def _within(self) -> Layout:
        frame_index = self.frame_index
        by_ground = frame_index.positioned or frame_index.pictures_give_ground
        named = self.method in ("sequence", "tiles")
        return frame_index.ground_to_cut if by_ground and not named else frame_index.by_name
