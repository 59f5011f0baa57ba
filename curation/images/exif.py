"""A frame's time, camera and position, in EXIF and in the XMP of drones' cameras."""

import math
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from cropscout.curation.coco import Capture
from cropscout.curation.images.lens import film_width, read_lens
from cropscout.curation.images.xmp import Xmp, number

# GPS altitude is above the sea, so only XMP gives the height above ground.
_HEIGHT = (
    "drone-dji:RelativeAltitude",
    "drone:RelativeAltitude",
    "sensefly:Height",
    "Camera:AboveGroundAltitude",
)
_LATITUDE = ("drone-dji:GpsLatitude", "sensefly:Latitude")
_LONGITUDE = ("drone-dji:GpsLongitude", "drone-dji:GpsLongtitude", "sensefly:Longitude")
# Those of DJI, Autel and Parrot. A gimbal's pitch is -90 straight down.
_GIMBALS = ("drone-dji:Gimbal{}Degree", "drone:Gimbal{}Degree", "drone-parrot:Camera{}Degree")
# That of a camera which looks through its aircraft's belly is 0. Pix4D's tags go by that too.
_FIXED_PITCH = ("sensefly:PitchAngle", "Camera:Pitch")
_FIXED_ROLL = ("sensefly:RollAngle", "Camera:Roll")
_HEADING = ("drone-dji:FlightYawDegree", "drone:FlightYawDegree", "sensefly:Heading", "Camera:Yaw")
_RTK_FIXED = 50
_EXIF_TIME = "%Y:%m:%d %H:%M:%S"

Angle = float | None


def read_capture(
    exif: Image.Exif, packet: bytes, size_wh: tuple[int, int], turns: int
) -> Capture | None:
    """Whatever is there and makes sense; None if nothing is."""
    details, gps, xmp = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo), Xmp(packet)
    latitude, longitude = position(
        xmp.first(*_LATITUDE, _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef))),
        xmp.first(*_LONGITUDE, _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef))),
    )
    heading, pitch, roll = _angles(xmp, number(gps.get(GPS.GPSImgDirection)))
    field_of_view, lens = read_lens(details, xmp, max(size_wh) / max(1, min(size_wh)))
    make, model = _text(exif.get(Base.Make)), _text(exif.get(Base.Model))
    capture = Capture(
        time=_time(details),
        camera=(model if model.startswith(make) else f"{make} {model}".strip()) or None,
        latitude=latitude,
        longitude=longitude,
        height_above_ground=xmp.first(*_HEIGHT),
        heading=heading,
        pitch=pitch,
        roll=roll,
        field_of_view=field_of_view,
        position_error=_position_error(xmp, number(gps.get(GPS.GPSHPositioningError))),
        lens=lens,
    )
    return None if capture == Capture() else replace(capture, turns=turns)


def gimbal_angles(yaw: Angle, pitch: Angle, roll: Angle) -> tuple[Angle, Angle]:
    """The heading and the pitch. Past the vertical, a gimbal reports its view as rolled over."""
    if yaw == pitch == roll == 0:  # small DJI drones record no gimbal angle
        return None, None
    over = abs(roll or 0) > 90
    return (
        None if yaw is None else round((yaw + 180 * over) % 360, 3),
        round(-180 - pitch, 3) if over and pitch is not None else pitch,
    )


def position(latitude: float | None, longitude: float | None) -> tuple[float | None, float | None]:
    """No position where a part is missing or impossible, or at 0, 0, which means no fix."""
    if latitude is None or longitude is None or latitude == longitude == 0:
        return None, None
    if abs(latitude) > 90 or abs(longitude) > 180:
        return None, None
    return round(latitude, 8), round(longitude, 8)


def write_capture(capture: Capture, size_wh: tuple[int, int]) -> tuple[Image.Exif, bytes]:
    """The EXIF and XMP that hold all of this but a roll and a lens's distortion."""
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
    if capture.position_error:
        exif.get_ifd(IFD.GPSInfo)[GPS.GPSHPositioningError] = capture.position_error / 2
    if capture.field_of_view:  # the tag for a 35 mm equivalent holds only whole millimetres
        width = film_width(max(size_wh) / min(size_wh))
        exif.get_ifd(IFD.Exif).update(
            {
                Base.FocalLength: width / 2 / math.tan(math.radians(capture.field_of_view / 2)),
                Base.FocalPlaneXResolution: 10 * max(size_wh) / width,
                Base.FocalPlaneResolutionUnit: 3,
                Base.ExifImageWidth: size_wh[0],
                Base.ExifImageHeight: size_wh[1],
            }
        )
    values = {
        _HEIGHT[0]: capture.height_above_ground,
        _GIMBALS[0].format("Yaw"): capture.heading,
        _GIMBALS[0].format("Pitch"): capture.pitch,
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


def _angles(xmp: Xmp, direction: Angle) -> tuple[Angle, Angle, Angle]:
    heading, pitch = gimbal_angles(
        *(xmp.first(*(each.format(name) for each in _GIMBALS)) for name in ("Yaw", "Pitch", "Roll"))
    )
    if (heading := xmp.first(heading, *_HEADING, direction)) is not None:
        heading = round(heading % 360, 3)
    if pitch is None and (nose_up := xmp.first(*_FIXED_PITCH)) is not None:
        return heading, round(nose_up - 90, 3), xmp.first(*_FIXED_ROLL)
    return heading, pitch, None


def _position_error(xmp: Xmp, stated: float | None) -> float | None:
    """Twice the standard deviation that the receiver gives."""
    if xmp.first("drone-dji:RtkFlag") == _RTK_FIXED:
        stated = math.hypot(
            *(xmp.first(f"drone-dji:RtkStd{each}") or 0.02 for each in ("Lat", "Lon"))
        )
    deviation = xmp.first(stated, "Camera:GPSXYAccuracy")
    return round(2 * deviation, 3) if deviation and deviation > 0 else None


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
    if not isinstance(parts, tuple) or None in (numbers := [number(part) for part in parts]):
        return None
    degrees = sum((part or 0) / 60**place for place, part in enumerate(numbers[:3]))
    return -degrees if _text(reference) in ("S", "W") else degrees


def _text(value: object) -> str:
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""
