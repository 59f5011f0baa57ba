"""All that is known of where and when each frame was taken."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import shapely

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import natural_order
from cropscout.curation.common.groups import Indices, Mask, components, members_by
from cropscout.curation.geo.camera import Poses, poses_of
from cropscout.curation.overlap.graph import OverlapGraph, unconnected
from cropscout.curation.splits import footprints, path_hints
from cropscout.curation.splits.footprints import Layout

FLIGHT_GAP = timedelta(minutes=10)
MIN_COVERAGE = 0.8  # of the frames must have a time, or a position, for it to be used
SAME_GROUND = 0.3  # of the smaller flight's area, or of a flight's frames
MIN_MATCHED = 0.2  # of the frames, for the pictures to say whether names can be trusted
_NEAREST = 4  # frames by position, which are proposed for matching


class FrameIndex:
    """Every list and array has one entry for each frame, whose class has been decided."""

    def __init__(
        self,
        frames: Sequence[Frame],
        class_names: Collection[str],
        overlap: Callable[[], OverlapGraph] | None = None,
    ) -> None:
        """`overlap` is called only if the pictures are asked about, since it takes long."""
        self.frames, self._overlap = frames, overlap
        self.names = [frame.file_name for frame in frames]
        self.anomalous = np.array([bool(frame.anomalous) for frame in frames])
        self._class_names = class_names
        self.paths = path_hints.unsorted_paths(
            [frame.draft_of or frame.file_name for frame in frames],
            self.anomalous.tolist(),
            class_names,
        )
        self.folders = path_hints.folder_flights(self.paths)

    @cached_property
    def poses(self) -> Poses:
        return poses_of(self.frames)

    @cached_property
    def footprints(self) -> Layout:
        return footprints.footprints(self.poses, self._sequences)

    @cached_property
    def graph(self) -> OverlapGraph:
        return self._overlap() if self._overlap else unconnected(len(self.frames))

    @cached_property
    def pictures(self) -> Layout:
        return Layout(self.graph.outlines, self.graph.pairs)

    @cached_property
    def matched(self) -> Mask:
        """The frames whose picture is known to overlap another."""
        return np.isin(np.arange(len(self.frames)), self.pictures.pairs)

    @cached_property
    def ground(self) -> Layout:
        """Frames touch where their pictures do, and also where most have footprints that do."""
        return self.footprints.also(self.pictures) if self.positioned else self.pictures

    @cached_property
    def ground_by_day(self) -> Layout:
        return self.ground.apart_by(self.days)

    @cached_property
    def ground_to_cut(self) -> Layout:
        """Names that follow the ground also part neighbours that the pictures do not connect.

        Without such names, a lone picture among many that overlap may lie anywhere.
        """
        if self.positioned:
            return self.ground
        if self.names_follow_ground:
            sets, named = components(len(self.frames), *self.pictures.pairs.T), self.by_name.shapes
            pairs = shapely.STRtree(named).query(named, "intersects").T
            pairs = np.vstack([self.pictures.pairs, pairs[np.not_equal(*sets[pairs.T])]])
            return Layout(self.pictures.outlines, pairs)
        placed = self.matched | (self.matched.mean() < MIN_COVERAGE)
        outlines = np.where(placed[:, None, None], self.pictures.outlines, np.nan)
        return Layout(outlines, self.pictures.pairs)

    @property
    def positioned(self) -> bool:
        return self.footprints.known.mean() >= MIN_COVERAGE

    @property
    def pictures_give_ground(self) -> bool:
        return self.matched.mean() >= MIN_COVERAGE or not self.names_follow_ground

    @cached_property
    def names_follow_ground(self) -> bool:
        """False where pictures overlap, but mostly not those that are next in their order."""
        if self.matched.mean() < MIN_MATCHED or self.tiled:
            return True
        successive = self._successive[self.matched[self._successive].any(axis=1)]
        return bool(2 * self.pictures.meeting(successive).sum() >= len(successive))

    @property
    def tiled(self) -> bool:
        return all(places is not None for places in self.grids)

    def likely_neighbours(self) -> Indices:
        """(pair, 2) frames that their names, times or positions put side by side."""
        from scipy.spatial import KDTree  # slow to load

        placed = np.flatnonzero(self.footprints.known)
        if len(placed) <= _NEAREST:
            return self._successive
        centres = self.footprints.outlines[placed].mean(axis=1)
        nearest = placed[KDTree(centres).query(centres, _NEAREST + 1)[1]]
        pairs = np.column_stack([placed.repeat(_NEAREST + 1), nearest.ravel()])
        return np.vstack([self._successive, pairs[np.not_equal(*pairs.T)]])

    @cached_property
    def days(self) -> list[str]:
        """The day on which each frame's flight began; empty where there are no times."""
        return [flight[:10] for flight in self.timed_flights or [""] * len(self.frames)]

    @cached_property
    def flights(self) -> list[str]:
        return self.timed_flights or self.named_flights

    @cached_property
    def timed_flights(self) -> list[str] | None:
        """One camera's frames up to a pause. A frame without a time goes with its neighbour."""
        shots = sorted(
            (frame.capture.camera or "", time, index)
            for index, (frame, time) in enumerate(zip(self.frames, self._times, strict=True))
            if frame.capture and time
        )
        if len(shots) < MIN_COVERAGE * len(self.frames):
            return None
        flights, flight, last = [""] * len(self.frames), "", shots[0]
        for camera, time, index in shots:
            if not flight or camera != last[0] or time - last[1] > FLIGHT_GAP:
                flight = f"{time.isoformat(' ', 'minutes')} {camera}".strip()
            flights[index], last = flight, (camera, time, index)
        flight = next(filter(None, (flights[index] for index in self._name_order)))
        for index in self._name_order:
            flight = flights[index] = flights[index] or flight
        return flights

    @cached_property
    def named_flights(self) -> list[str]:
        """The folder, and the series of names within it."""
        flights = list(self.folders)
        for folder, members in members_by(self.folders).items():
            stems = self._stems(members)
            if path_hints.grid_places(stems) is None:
                for index, series in zip(
                    members, path_hints.name_series(stems, self._class_names), strict=True
                ):
                    if series:
                        flights[index] = f"{folder}/{series}".removeprefix("./")
        return flights

    @cached_property
    def grids(self) -> list[Indices | None]:
        """For each sequence, its frames' places if they are tiles."""
        return [path_hints.grid_places(self._stems(order)) for order in self._sequences]

    @cached_property
    def by_name(self) -> Layout:
        """Sequences and grids of tiles, side by side."""
        outlines, end = np.empty((len(self.frames), 4, 2)), 0.0
        for order, places in zip(self._sequences, self.grids, strict=True):
            boxes = (
                footprints.sequence_boxes(len(order))
                if places is None
                else footprints.grid_boxes(places, max(self.frames[order[0]].size_wh))
            )
            outlines[order] = boxes + np.array([end, 0])
            end = outlines[order, :, 0].max() + 1
        return Layout(outlines)

    def joined_by_ground(self, flights: Sequence[str], *, same_day: bool) -> list[str]:
        """Flights over much the same ground become one group, named for the first of them."""
        distinct = sorted(set(flights), key=natural_order)
        numbers = {flight: number for number, flight in enumerate(distinct)}
        own = np.array([numbers[flight] for flight in flights])
        days = self.days if same_day else [""] * len(flights)
        links = [_linked_by_pictures(self.pictures.apart_by(days).pairs, own)]
        if self.positioned:
            links.append(_linked_by_footprints(self.footprints.apart_by(days), own, days))
        labels = components(len(distinct), *np.vstack(links).T)
        joined: dict[str, str] = {}
        for members in members_by(labels.tolist()).values():
            name = distinct[members[0]] + (f" (+{len(members) - 1})" if len(members) > 1 else "")
            joined |= {distinct[number]: name for number in members}
        return [joined[flight] for flight in flights]

    @cached_property
    def _times(self) -> list[datetime | None]:
        written = (frame.capture and frame.capture.time for frame in self.frames)
        return [
            datetime.fromisoformat(each).replace(tzinfo=None) if each else None for each in written
        ]

    @cached_property
    def _name_order(self) -> list[int]:
        keys = [natural_order("/".join(path)) for path in self.paths]
        return sorted(range(len(keys)), key=keys.__getitem__)

    @cached_property
    def _sequences(self) -> list[Indices]:
        """The frames of each flight, in the order in which they were taken."""
        order = np.array(self._name_order)
        if all(self._times):
            order = order[np.argsort(np.array(self._times)[order], kind="stable")]
        return [order[own] for own in members_by(self.flights[index] for index in order).values()]

    @cached_property
    def _successive(self) -> Indices:
        return np.vstack([np.column_stack([order[:-1], order[1:]]) for order in self._sequences])

    def _stems(self, members: Indices) -> list[str]:
        return [self.paths[index][-1].rpartition(".")[0] for index in members]


def _linked_by_pictures(pairs: Indices, flights: Indices) -> Indices:
    """Pairs of flights, of which one has many frames that match another flight's."""
    across = pairs[np.not_equal(*flights[pairs.T])]
    sizes = np.bincount(flights)
    mixed = np.bincount(flights[np.unique(across)], minlength=len(sizes)) >= SAME_GROUND * sizes
    return flights[across][mixed[flights[across]].any(axis=1)]


def _linked_by_footprints(layout: Layout, flights: Indices, days: Sequence[str]) -> Indices:
    visits = members_by(zip(flights.tolist(), days, strict=True))
    corners = (layout.outlines[own[layout.known[own]]].reshape(-1, 2) for own in visits.values())
    areas = shapely.convex_hull(list(map(shapely.LineString, corners)))
    a, b = shapely.STRtree(areas).query(areas, "intersects")
    shared = shapely.area(shapely.intersection(areas[a], areas[b]))
    linked = shared >= SAME_GROUND * np.minimum(shapely.area(areas[a]), shapely.area(areas[b]))
    return np.array([flight for flight, _ in visits])[np.column_stack([a, b])[linked]]
