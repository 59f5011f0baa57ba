"""The telemetry that DJI drones write beside a video, as SRT subtitles."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from cropscout.curation.coco import Capture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.images.exif import gimbal_angles, position
from cropscout.curation.images.lens import field_of_view, film_width

MAX_MEGABYTES = 500
STALE_SECONDS = 2  # after the start of a subtitle, its position no longer holds
ROUNDED_DECIMALS, METRES_A_DEGREE = 4, 111_000

_NUMBER = r"\s*([-+]?\d{1,6}(?:\.\d{1,20})?)"
_START = re.compile(r"^[^\S\n]*(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) *-->.*$", re.MULTILINE)
_TIME = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_LATITUDE = re.compile(rf"\blatitude\s*:{_NUMBER}")
_LONGITUDE = re.compile(rf"\blongt?itude\s*:{_NUMBER}")  # some firmware misspells it
_PAIR = re.compile(rf"\b(?:GPS|RTK)\s*\({_NUMBER}\s*,{_NUMBER}\s*(?:,{_NUMBER}\s*(M?))?")
# In order of trust. The H of "Af Rect" is a size in pixels.
_HEIGHTS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:\brel_alt\s*:|\bBAROMETER\s*[:(]|\bHb\s*:){_NUMBER}",
        rf"\bH[ =:]{_NUMBER} ?m\b",
    )
]
_GIMBAL = [re.compile(rf"\bgb_{name}\s*:{_NUMBER}") for name in ("yaw", "pitch", "roll")]
_PITCH_ROLL_YAW = re.compile(rf"\bG\.PRY\s*\({_NUMBER}°?,{_NUMBER}°?,{_NUMBER}")
_FOCAL, _ZOOM = (re.compile(rf"\b{name}\s*:{_NUMBER}") for name in ("focal_len", "dzoom_ratio"))


class Telemetry:
    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > MAX_MEGABYTES * 1e6:
                raise ValueError(f"over the limit of {MAX_MEGABYTES} MB")
            parts = _START.split(path.read_text(encoding="utf-8-sig"))[1:]
        except (OSError, ValueError) as error:
            raise BadFileError("bad_subtitles", f"cannot be read as UTF-8 text: {error}") from error
        subtitles = sorted(
            (int(hours) * 3600 + int(minutes) * 60 + int(seconds) + int(millis) / 1000, text)
            for hours, minutes, seconds, millis, text in zip(*[iter(parts)] * 5, strict=True)
        )
        if not subtitles:
            raise BadFileError("bad_subtitles", "holds no subtitle")
        self._starts = [start for start, _ in subtitles]
        self._texts = [text for _, text in subtitles]

    def at(self, seconds: float, aspect: float = 16 / 9) -> Capture:
        """What the subtitle on screen at this moment says, of a video with this shape."""
        index = max(0, bisect_right(self._starts, seconds + 1e-3) - 1)
        text, elapsed = self._texts[index], seconds - self._starts[index]
        if abs(elapsed) > STALE_SECONDS:
            return Capture(time=_time(text, elapsed))
        place = _position(text)
        latitude, longitude = position(*(None if each is None else float(each) for each in place))
        heading, pitch = gimbal_angles(*_angles(text))
        heights = (_value(each, text) for each in _HEIGHTS)
        focal = (_scaled(_FOCAL, text, 10) or 0) * max(1, _scaled(_ZOOM, text, 10_000) or 1)
        return Capture(
            time=_time(text, elapsed),
            latitude=latitude,
            longitude=longitude,
            height_above_ground=next((each for each in heights if each is not None), None),
            heading=heading,
            pitch=pitch,
            field_of_view=field_of_view(film_width(aspect), focal),
            position_error=None if latitude is None else _rounding(place),
        )


def _position(text: str) -> Sequence[str | None]:
    """Latitude and longitude, as they are written."""
    pair = _PAIR.search(text)
    if pair is None:
        return [(match := each.search(text)) and match[1] for each in (_LATITUDE, _LONGITUDE)]
    first, second = pair[1], pair[2]
    # Longitude comes first, except from a Matrice 300, which also gives its altitude an "M".
    latitude_first = abs(float(second)) > 90 or (bool(pair[4]) and abs(float(first)) <= 90)
    return (first, second) if latitude_first else (second, first)


def _rounding(place: Sequence[str | None]) -> float | None:
    """The step in metres, where degrees have so few decimals that it outweighs the GPS's error."""
    decimals = max(len(str(each).partition(".")[2]) for each in place)
    return METRES_A_DEGREE / 10**ROUNDED_DECIMALS if decimals <= ROUNDED_DECIMALS else None


def _angles(text: str) -> Sequence[float | None]:
    if match := _PITCH_ROLL_YAW.search(text):
        return [float(match[at]) for at in (3, 1, 2)]
    return [_value(each, text) for each in _GIMBAL]


def _scaled(pattern: re.Pattern[str], text: str, parts: int) -> float | None:
    """Without a decimal point, it counts in `parts` of a unit: 240 is 24 mm."""
    match = pattern.search(text)
    return float(match[1]) / (1 if "." in match[1] else parts) if match else None


def _time(text: str, elapsed: float) -> str | None:
    if not (match := _TIME.search(text)):
        return None
    year, month, day, hour, minute, second, millis = (int(part or 0) for part in match.groups())
    try:
        shown = datetime(year, month, day, hour, minute, second, millis * 1000)
        return (shown + timedelta(seconds=round(elapsed, 3))).isoformat()
    except (ValueError, OverflowError):
        return None


def _value(pattern: re.Pattern[str], text: str) -> float | None:
    match = pattern.search(text)
    return float(match[1]) if match else None
