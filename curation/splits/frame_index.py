"""All that is known of where and when each frame was taken."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import shapely

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import natural_order
from cropscout.curation.common.groups import Indices, components, members_by
from cropscout.curation.geo.camera import Poses, poses_of
from cropscout.curation.splits import footprints, path_hints
from cropscout.curation.splits.footprints import Layout

FLIGHT_GAP = timedelta(minutes=10)
MIN_COVERAGE = 0.8  # of the frames must have a time, or a position, for it to be used
SAME_GROUND = 0.3  # of the smaller flight's area


class FrameIndex:
    """Every list and array has one entry for each frame, whose class has been decided."""

    def __init__(self, frames: Sequence[Frame], class_names: Collection[str]) -> None:
        self.frames = frames
        self.names = [frame.file_name for frame in frames]
        self.anomalous = np.array([bool(frame.anomalous) for frame in frames])
        self._class_names = class_names
        self.paths = path_hints.unsorted_paths(self.names, self.anomalous.tolist(), class_names)
        self.folders = path_hints.folder_flights(self.paths)

    @cached_property
    def poses(self) -> Poses:
        return poses_of(self.frames)

    @cached_property
    def ground(self) -> Layout:
        return footprints.footprints(self.poses, self._sequences)

    @cached_property
    def ground_by_day(self) -> Layout:
        return self.ground.apart_by(self.days)

    @property
    def positioned(self) -> bool:
        return self.ground.known.mean() >= MIN_COVERAGE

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
        visits = members_by(zip(flights, self.days if same_day else flights, strict=True))
        outlines, known = self.ground.outlines, self.ground.known
        areas = shapely.convex_hull(
            [
                shapely.LineString(outlines[own[known[own]]].reshape(-1, 2))
                for own in visits.values()
            ]
        )
        a, b = shapely.STRtree(areas).query(areas, "intersects")
        shared = shapely.area(shapely.intersection(areas[a], areas[b]))
        linked = shared >= SAME_GROUND * np.minimum(shapely.area(areas[a]), shapely.area(areas[b]))
        if same_day:
            days = np.array([day for _, day in visits])
            linked &= days[a] == days[b]

        distinct = sorted(set(flights), key=natural_order)
        numbers = {flight: number for number, flight in enumerate(distinct)}
        node = np.array([numbers[flight] for flight, _ in visits])
        labels = components(len(distinct), node[a[linked]], node[b[linked]])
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

    def _stems(self, members: Indices) -> list[str]:
        return [self.paths[index][-1].rpartition(".")[0] for index in members]
