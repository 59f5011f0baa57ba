"""A frame's time, camera and position, in EXIF and in DJI's and senseFly's XMP."""

import math
import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from cropscout.curation.coco import Capture

# GPS altitude is above the sea, so only XMP gives the height above ground.
_HEIGHT = ("drone-dji:RelativeAltitude", "sensefly:Height")
_HEADING = ("drone-dji:GimbalYawDegree", "drone-dji:FlightYawDegree", "sensefly:Heading")
_LATITUDE = ("drone-dji:GpsLatitude", "sensefly:Latitude")
_LONGITUDE = ("drone-dji:GpsLongitude", "drone-dji:GpsLongtitude", "sensefly:Longitude")
_XMP_NUMBER = re.compile(rb"(drone-dji|sensefly):(\w{1,40})(?:\s*=\s*[\"']|>)\s*([-+.\deE]{1,40})")
_GIMBAL = [f"drone-dji:Gimbal{angle}Degree" for angle in ("Yaw", "Pitch", "Roll")]
_ABSURD = 1e4  # as metres or as degrees
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_EXIF_TIME = "%Y:%m:%d %H:%M:%S"


def read_capture(
    exif: Image.Exif, xmp: bytes, size_wh: tuple[int, int], turns: int
) -> Capture | None:
    """Whatever is there and makes sense; None if nothing is."""
    details, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    tags = {b":".join(match[:2]).decode(): match[2] for match in _XMP_NUMBER.findall(xmp)}

    def first(names: tuple[str, ...], *others: object) -> float | None:
        numbers = map(_number, [*map(tags.get, names), *others])
        return next((each for each in numbers if each is not None and abs(each) < _ABSURD), None)

    latitude, longitude = position(
        first(_LATITUDE, _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef))),
        first(_LONGITUDE, _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef))),
    )
    if all(first((name,)) == 0 for name in _GIMBAL):  # small DJI drones record no gimbal angle
        tags = {name: value for name, value in tags.items() if name not in _GIMBAL}
    heading = first(_HEADING, gps.get(GPS.GPSImgDirection))
    if heading is not None and abs(first((_GIMBAL[2],)) or 0) > 90:
        heading += 180  # past the vertical, DJI reports the same view as rolled over
    nose_up = first(("sensefly:PitchAngle",))  # a fixed wing's camera looks through its belly
    make, model = _text(exif.get(Base.Make)), _text(exif.get(Base.Model))
    capture = Capture(
        time=_time(details),
        camera=(model if model.startswith(make) else f"{make} {model}".strip()) or None,
        latitude=latitude,
        longitude=longitude,
        height_above_ground=first(_HEIGHT),
        heading=None if heading is None else round(heading % 360, 3),
        pitch=first((_GIMBAL[1],), None if nose_up is None else round(nose_up - 90, 3)),
        roll=first(("sensefly:RollAngle",)),
        field_of_view=_field_of_view(details, max(size_wh) / max(1, min(size_wh))),
    )
    return None if capture == Capture() else replace(capture, turns=turns)


def position(latitude: float | None, longitude: float | None) -> tuple[float | None, float | None]:
    """No position where a part is missing or impossible, or at 0, 0, which means no fix."""
    if latitude is None or longitude is None or latitude == longitude == 0:
        return None, None
    if abs(latitude) > 90 or abs(longitude) > 180:
        return None, None
    return round(latitude, 8), round(longitude, 8)


def write_capture(capture: Capture) -> tuple[Image.Exif, bytes]:
    """The EXIF and XMP that hold this time, camera, position, height, heading and pitch."""
    exif = Image.Exif()
    if capture.camera:
        exif[Base.Model] = capture.camera
    if capture.time:
        taken = datetime.fromisoformat(capture.time)
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = taken.strftime(_EXIF_TIME)
        exif.get_ifd(IFD.Exif)[Base.SubsecTimeOriginal] = f"{taken.microsecond // 1000:03}"
    for degrees, tag, reference, letters in (
        (capture.latitude, GPS.GPSLatitude, GPS.GPSLatitudeRef, "NS"),
        (capture.longitude, GPS.GPSLongitude, GPS.GPSLongitudeRef, "EW"),
    ):
        if degrees is not None:
            minutes, seconds = divmod(abs(degrees) * 3600, 60)
            exif.get_ifd(IFD.GPSInfo)[tag] = (*divmod(minutes, 60), round(seconds, 5))
            exif.get_ifd(IFD.GPSInfo)[reference] = letters[degrees < 0]
    values = {
        _HEIGHT[0]: capture.height_above_ground,
        _HEADING[0]: capture.heading,
        _GIMBAL[1]: capture.pitch,
    }
    attributes = "".join(
        f' {name}="{value:+}"' for name, value in values.items() if value is not None
    )
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"'
        f"{attributes}/></rdf:RDF></x:xmpmeta>"
    )
    return exif, xmp.encode() if attributes else b""


def _field_of_view(details: dict[int, Any], aspect: float) -> float | None:
    """From the lens and the sensor, which resizing the file does not change."""

    def number(tag: int) -> float:
        return _number(details.get(tag)) or 0.0

    if focal := number(Base.FocalLengthIn35mmFilm):
        # That figure goes by the sensor's diagonal, and a 16:9 picture is a crop of a 4:3 sensor.
        sensor_aspect = aspect if aspect < 1.6 else 4 / 3
        width = _FILM_DIAGONAL_MM / math.hypot(1, 1 / sensor_aspect)
    elif (focal := number(Base.FocalLength)) and (density := number(Base.FocalPlaneXResolution)):
        pixels = max(number(Base.ExifImageWidth), number(Base.ExifImageHeight))
        unit = _MM_PER_UNIT.get(int(number(Base.FocalPlaneResolutionUnit)), 25.4)
        width = pixels / density * unit
    else:
        return None
    degrees = math.degrees(2 * math.atan(width / 2 / focal))
    return round(degrees, 3) if 1 < degrees < 160 else None


def _time(details: dict[int, Any]) -> str | None:
    day, _, clock = _text(details.get(Base.DateTimeOriginal)).partition(" ")
    fraction = _text(details.get(Base.SubsecTimeOriginal))
    zone = _text(details.get(Base.OffsetTimeOriginal))
    text = f"{day.replace(':', '-')}T{clock}.{fraction if fraction.isdigit() else 0}"
    try:
        return datetime.fromisoformat(text + (zone if zone[:1] in "+-" else "")).isoformat()
    except ValueError:  # a camera whose clock was never set writes zeros or blanks
        return None


def _degrees(parts: object, reference: object) -> float | None:
    if not isinstance(parts, tuple) or None in (numbers := [_number(part) for part in parts]):
        return None
    degrees = sum((number or 0) / 60**place for place, number in enumerate(numbers[:3]))
    return -degrees if _text(reference) in ("S", "W") else degrees


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _text(value: object) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""
