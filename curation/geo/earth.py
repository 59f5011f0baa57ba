"""Between latitude and longitude, and metres."""

import numpy as np
from pyproj import Geod, Proj, Transformer

from cropscout.curation.geo.camera import Floats

EARTH = Geod(ellps="WGS84")
MEAN_RADIUS = 6_371_000.0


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
