"""Between latitude and longitude, and metres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from pyproj import Geod, Proj, Transformer

from cropscout.curation.geo.camera import Floats, Poses

EARTH = Geod(ellps="WGS84")
MEAN_RADIUS = 6_371_000.0
WGS84 = 4326


@dataclass(frozen=True)
class Plane:
    """A projected coordinate system in metres, by its EPSG code."""

    epsg: int

    @classmethod
    def around(cls, longitude: float, latitude: float) -> "Plane":
        """The UTM zone."""
        return cls((32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6 % 60))

    @cached_property
    def _transformer(self) -> Transformer:
        return Transformer.from_crs(WGS84, self.epsg, always_xy=True)

    def metres(self, longitude: Floats, latitude: Floats) -> Floats:
        return np.column_stack(self._transformer.transform(longitude, latitude))

    def degrees(self, geometry: Any, decimals: int = 8) -> Any:
        """Shapely geometry, to longitude and latitude."""

        def back(points: Floats) -> Floats:
            found = self._transformer.transform(points[:, 0], points[:, 1], direction="INVERSE")
            return np.column_stack(found).round(decimals)

        return shapely.transform(geometry, back)

    def cameras(self, poses: Poses) -> tuple[Poses, Floats]:
        """The poses with the plane's own north and scale, and where they are on it."""
        places = self.metres(poses.longitude, poses.latitude)
        ahead = beyond(poses.longitude, poses.latitude, np.zeros(len(places)), 1.0)
        east, north = (self.metres(*ahead) - places).T
        return poses._replace(
            heading=poses.heading + np.degrees(np.arctan2(east, north)),
            height_above_ground=poses.height_above_ground * np.hypot(east, north),
        ), places


def local_metres(longitude: Floats, latitude: Floats) -> Floats:
    """(point, east and north) of the first point."""
    flat = Proj(proj="aeqd", lon_0=longitude[0], lat_0=latitude[0], ellps="WGS84")
    return np.column_stack(flat(longitude, latitude))


def beyond(
    longitude: Floats | float, latitude: Floats | float, bearings: Floats, metres: Floats | float
) -> tuple[Floats, Floats]:
    """The longitudes and latitudes that lie this far from a place, in these directions."""
    ones = np.ones(len(bearings))
    return EARTH.fwd(longitude * ones, latitude * ones, bearings, metres * ones)[:2]


def mercator(longitude: Floats, latitude: Floats) -> tuple[Floats, Floats]:
    """(point, east and north) of the first place with a position, and each point's scale.

    The projection keeps shapes, so fields on two continents fit one plane. NaN stays NaN.
    """
    latitude, known = latitude.clip(-85, 85), np.isfinite(latitude)
    origin = longitude[known][0], np.median(latitude[known])
    flat = Proj(proj="merc", lon_0=origin[0], lat_ts=origin[1], R=MEAN_RADIUS)
    metres = np.column_stack(flat(longitude, latitude)) - flat(*origin)
    scale = flat.get_factors(longitude, latitude).parallel_scale
    return np.where(known[:, None], metres, np.nan), np.where(known, scale, np.nan)


def geocentric(longitude: Floats, latitude: Floats) -> Floats:
    """(point, xyz) in metres from the Earth's centre."""
    to_xyz = Transformer.from_pipeline("+proj=cart +ellps=WGS84")
    return np.column_stack(to_xyz.transform(longitude, latitude, np.zeros(len(latitude))))
