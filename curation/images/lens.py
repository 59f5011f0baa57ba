"""A camera's field of view and distortion, from its calibration or else from EXIF."""

import math
from collections.abc import Mapping
from typing import Any

from PIL.ExifTags import Base

from cropscout.curation.images.xmp import MAX_PIXELS, Xmp, number

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_MOST_OFF_CENTRE = 0.1  # of the long side


def read_lens(
    details: Mapping[int, Any], xmp: Xmp, aspect: float
) -> tuple[float | None, tuple[float, ...]]:
    """`Capture`'s `field_of_view` and `lens`. Resizing a file changes neither."""

    def exif(tag: int) -> float:
        return number(details.get(tag)) or 0.0

    pixels = max(exif(Base.ExifImageWidth), exif(Base.ExifImageHeight))
    unit = _MM_PER_UNIT.get(int(exif(Base.FocalPlaneResolutionUnit)), 25.4)
    sensor_mm = pixels * unit / (exif(Base.FocalPlaneXResolution) or math.inf)
    pixels = 2 * (xmp.first("drone-dji:CalibratedOpticalCenterX", limit=MAX_PIXELS) or 0) or pixels

    dewarp = xmp.numbers("drone-dji:DewarpData", 9)
    if dewarp and pixels and not xmp.first("drone-dji:DewarpFlag"):  # which says that it is done
        focal, _, x, y, *distortion = dewarp
        if degrees := field_of_view(pixels, focal):
            return degrees, _lens(distortion, x / pixels, y / pixels)
    if degrees := field_of_view(sensor_mm, xmp.first("Camera:PerspectiveFocalLength")):
        k1, k2, k3, p1, p2 = xmp.numbers("Camera:PerspectiveDistortion", 5) or [0.0] * 5
        middle = sensor_mm / 2, sensor_mm / 2 / aspect
        x, y = xmp.numbers("Camera:PrincipalPoint", 2) or middle
        centre = (x - middle[0]) / sensor_mm, (y - middle[1]) / sensor_mm
        return degrees, _lens([k1, k2, p1, p2, k3], *centre)
    return (
        field_of_view(pixels, xmp.first("drone-dji:CalibratedFocalLength", limit=MAX_PIXELS))
        or field_of_view(film_width(aspect), exif(Base.FocalLengthIn35mmFilm))
        or field_of_view(sensor_mm, exif(Base.FocalLength))
    ), ()


def film_width(aspect: float) -> float:
    """A 35 mm equivalent goes by the sensor's diagonal, and 16:9 is a crop of a 4:3 sensor."""
    return _FILM_DIAGONAL_MM / math.hypot(1, 1 / aspect if aspect < 1.6 else 3 / 4)


def field_of_view(width: float, focal: float | None) -> float | None:
    degrees = math.degrees(2 * math.atan(width / 2 / focal)) if focal else 0
    return round(degrees, 3) if 1 < degrees < 160 else None


def _lens(distortion: list[float], x: float, y: float) -> tuple[float, ...]:
    centre = (x, y) if math.hypot(x, y) < _MOST_OFF_CENTRE else (0.0, 0.0)
    return tuple(round(each, 7) for each in (*distortion, *centre))
