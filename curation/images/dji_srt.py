"""The telemetry that DJI drones write beside a video, as SRT subtitles."""

import re
from bisect import bisect_right
from datetime import datetime, timedelta
from pathlib import Path

from cropscout.curation.coco import Capture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.images.exif import position

MAX_MEGABYTES = 500
STALE_SECONDS = 2  # after the start of a subtitle, its position no longer holds

_NUMBER = r"\s*([-+]?\d{1,6}(?:\.\d{1,20})?)"
_START = re.compile(r"^[^\S\n]*(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) *-->.*$", re.MULTILINE)
_TIME = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_LATITUDE = re.compile(rf"\blatitude\s*:{_NUMBER}")
_LONGITUDE = re.compile(rf"\blongt?itude\s*:{_NUMBER}")  # some firmware misspells it
_PAIR = re.compile(rf"\b(?:GPS|RTK)\s*\({_NUMBER}\s*,{_NUMBER}\s*(?:,{_NUMBER}\s*(M?))?")
_HEIGHT = re.compile(rf"(?:\brel_alt\s*:|\bBAROMETER\s*[:(]|\bH[ =:]){_NUMBER}")
_HEADING = re.compile(rf"\bgb_yaw\s*:{_NUMBER}")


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

    def at(self, seconds: float) -> Capture:
        """What the subtitle on screen at this moment says."""
        index = max(0, bisect_right(self._starts, seconds + 1e-3) - 1)
        text, elapsed = self._texts[index], seconds - self._starts[index]
        if abs(elapsed) > STALE_SECONDS:
            return Capture(time=_time(text, elapsed))
        latitude, longitude = position(*_position(text))
        heading = _value(_HEADING, text)
        return Capture(
            time=_time(text, elapsed),
            latitude=latitude,
            longitude=longitude,
            height_above_ground=_value(_HEIGHT, text),
            heading=None if heading is None else heading % 360,
        )


def _position(text: str) -> tuple[float | None, float | None]:
    pair = _PAIR.search(text)
    if pair is None:
        return _value(_LATITUDE, text), _value(_LONGITUDE, text)
    first, second = float(pair[1]), float(pair[2])
    # Longitude comes first, except from a Matrice 300, which also gives its altitude an "M".
    latitude_first = abs(second) > 90 or (bool(pair[4]) and abs(first) <= 90)
    return (first, second) if latitude_first else (second, first)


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
