"""From patches to the zones of a spray map, in metres."""

import math
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray
from rasterio import features

from cropscout.curation.common.errors import UserError
from cropscout.curation.geo.camera import Floats
from cropscout.curation.geo.earth import EARTH
from cropscout.curation.geo.vectors import polygons_in

MOST_CELLS = 200_000_000
MIN_SEEN = 0.5  # of the best seen field's share. A flight's margin grazes the fields beside it


class LocalGrid(NamedTuple):
    """Metres east and north of a place, in proportion to degrees: a machine's cells are those."""

    origin: Floats
    metres_a_degree: Floats

    @classmethod
    def around(cls, shape: Any) -> "LocalGrid":
        x, y, step = shape.centroid.x, shape.centroid.y, 1e-4
        metres = EARTH.inv([x, x], [y, y], [x + step, x], [y, y + step])[2]
        return cls(np.array([x, y]), np.divide(metres, step))

    def metres(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda each: (each - self.origin) * self.metres_a_degree)

    def degrees(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda each: each / self.metres_a_degree + self.origin)

    def transform(self, in_metres: Any) -> Any:
        """A raster's, from its cells to degrees."""
        scale = rasterio.Affine.scale(*1 / self.metres_a_degree)
        return rasterio.Affine.translation(*self.origin) @ scale @ in_metres


class Zones(NamedTuple):
    """`cells` are those to spray, and `transform` takes them to metres."""

    sprayed: Any
    spared: Any
    cells: NDArray[np.bool_]
    transform: Any


def fields_flown(fields: Any, seen: Any) -> NDArray[np.bool_]:
    """Which of a farm's fields a flight was of."""
    shares = shapely.area(shapely.intersection(fields, seen)) / shapely.area(fields)
    return (shares > 0) & (shares >= MIN_SEEN * shares.max())


def zones_of(targets: Any, field: Any, cell: float) -> Zones:
    """Every cell that a target touches is sprayed, up to the field's edge."""
    left, bottom, right, top = field.bounds
    shape = math.ceil((top - bottom) / cell), math.ceil((right - left) / cell)
    if math.prod(shape) > MOST_CELLS:
        raise UserError(
            f"The field spans {right - left:,.0f} by {top - bottom:,.0f} m, which is over "
            f"{MOST_CELLS:,} cells of {cell:g} m. Give a larger --cell, or a smaller --boundary."
        )
    transform = rasterio.Affine(cell, 0, left, 0, -cell, top)
    cells = np.zeros(shape, np.uint8)
    if len(targets):
        features.rasterize(targets, out=cells, transform=transform, all_touched=True)
    found = features.shapes(cells, cells > 0, transform=transform)
    sprayed = shapely.MultiPolygon([shapely.geometry.shape(each) for each, _ in found]) & field
    sprayed = shapely.multipolygons(polygons_in(sprayed))
    # A raster cannot follow the edge, so a cell goes by its centre.
    inside = features.geometry_mask([field], shape, transform, invert=True)
    return Zones(sprayed, field - sprayed, inside & (cells > 0), transform)
