"""Lays frames on a ground grid, and says how much each one's look at each cell should count."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio import features

from cropscout.curation.geo.camera import (
    CORNERS,
    Floats,
    Poses,
    ground_offsets,
    ground_sides,
    picture_points,
)
from cropscout.curation.geo.rasters import Grid

MOST_REACH = np.tan(np.radians(60))  # heights from the camera; farther off, plants hide the ground
_MESH = 16  # cells between the points that are projected exactly
_BORDER = np.linspace(CORNERS, np.roll(CORNERS, -1, axis=0), 8, endpoint=False, axis=1).reshape(
    -1, 2
)


class Look(NamedTuple):
    """One frame on a `part` of a window. `shares` are where the mesh's points lie in it."""

    frame: int
    part: tuple[slice, slice]
    weight: NDArray[np.float32]
    shares: Floats

    def of(self, pixels: NDArray[np.uint8]) -> NDArray[Any]:
        """Any picture of the frame, on this part."""
        points = _between(self.shares * pixels.shape[1::-1] - 0.5, self.weight.shape)
        none = np.empty(0, np.float32)
        return cv2.remap(pixels, points, none, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


class Warper:
    """`places` are the cameras' on the plane. A frame's weight is in proportion to its `trust`.

    Where a frame is partly empty, `data` has the rest as a shape, in shares of its sides.
    """

    def __init__(
        self, poses: Poses, places: Floats, trust: Floats, data: Mapping[int, Any] = {}
    ) -> None:
        self._poses, self._places, self._trust = poses, places, trust
        outlines = shapely.polygons(places[:, None] + ground_offsets(poses, _BORDER))
        near = shapely.buffer(shapely.points(places), MOST_REACH * poses.height_above_ground)
        self.footprints = shapely.intersection(shapely.buffer(outlines, 0), near)
        self._partly_empty = data.keys()
        for at, shape in data.items():
            self.footprints[at] = shapely.transform(
                shape,
                lambda points, at=at: places[at] + ground_offsets(poses.among([at]), points)[0],
            )
        self.usual_side = float(np.median(ground_sides(poses)))
        self._tree = shapely.STRtree(self.footprints)

    def looks(self, grid: Grid, window: Any) -> Iterator[Look]:
        corner = np.array([window.col_off, window.row_off])
        tile = grid.in_metres(shapely.box(*corner, *np.add(corner, (window.width, window.height))))
        for frame in np.sort(self._tree.query(tile, "intersects")).tolist():
            shared = grid.in_cells(self.footprints[frame] & tile)
            bounds = np.reshape(shared.bounds, (2, 2)) - corner
            left, top = np.floor(bounds[0] + 1e-6).astype(int)
            right, bottom = np.ceil(bounds[1] - 1e-6).astype(int)
            if right > left and bottom > top:
                look = self._look(frame, grid, corner, (slice(top, bottom), slice(left, right)))
                if frame in self._partly_empty:
                    origin = rasterio.Affine.translation(*np.add(corner, (left, top)))
                    look.weight[features.geometry_mask([shared], look.weight.shape, origin)] = 0
                yield look

    def _look(self, frame: int, grid: Grid, corner: Floats, part: tuple[slice, slice]) -> Look:
        """The middle of a frame counts most: it looks straight down, and has context all round."""
        rows, columns = (
            np.arange(each.start - _MESH / 2, each.stop + 1.5 * _MESH, _MESH) for each in part
        )
        cells = np.dstack(np.meshgrid(columns, rows)) + corner
        offsets = cells * (grid.cell, -grid.cell) + (grid.left, grid.top) - self._places[frame]
        pose = self._poses.among([frame])
        shares = picture_points(pose, offsets.reshape(1, -1, 2)).reshape(offsets.shape).clip(-2, 3)
        reach = np.linalg.norm(offsets, axis=2) / pose.height_above_ground / MOST_REACH
        margins = 1 - np.abs(np.dstack([2 * shares - 1, reach]))
        smooth = np.square((1 - np.square(1 - margins)).clip(min=0.01).prod(axis=2))
        shape = [each.stop - each.start for each in part]
        weight = _between(smooth * self._trust[frame], shape)
        return Look(frame, part, weight * (_between(margins.min(axis=2), shape) > 0), shares)


def _between(mesh: Floats, shape: Any) -> NDArray[np.float32]:
    """The value at each cell. The mesh starts one step before them."""
    cells = cv2.resize(mesh.astype(np.float32), None, fx=_MESH, fy=_MESH)
    return np.asarray(cells[_MESH : _MESH + shape[0], _MESH : _MESH + shape[1]], np.float32)
