"""Takes the sharpest frame near each mark of a video."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.errors import BadFileError

REACH_SECONDS = 0.5  # on each side of a mark
SEEK_SECONDS = 3  # over a shorter gap, decoding on is quicker than seeking to a key frame
_SHARPNESS_SIDE = 1280


class Still(NamedTuple):
    mark: int
    seconds: float
    rgb: NDArray[Any]


class Video:
    """Times are the frames' own, from the first, so a variable frame rate changes nothing."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise BadFileError("bad_video", "is not a file")
        self._path = path.resolve()
        try:
            with self._open() as container:
                stream = container.streams.video[0]
                first = next(container.decode(stream))
                duration = (
                    stream.duration and stream.time_base and stream.duration * stream.time_base
                )
                whole = float(duration or (container.duration or 0) / av.time_base)
                self._start = first.time or 0.0
                self.seconds = max(0.0, whole - 1 / float(stream.average_rate or 30))
        except (av.FFmpegError, IndexError, StopIteration) as error:
            raise BadFileError("bad_video", "is not a video that can be read") from error

    def marks(self, every: float) -> int:
        return math.floor(self.seconds / every + 1e-6) + 1

    def stills(self, every: float) -> Iterator[Still]:
        """Marks are at 0, `every`, and so on. One without a frame in reach takes the nearest.

        Each frame can serve one mark at most.
        """
        reach = min(REACH_SECONDS, every / 4)
        for mark, own in itertools.groupby(
            self._frames(every, reach), lambda each: round(each[0] / every)
        ):

            def merit(each: tuple[float, av.VideoFrame], at: float = mark * every) -> float:
                off = abs(each[0] - at)
                return _sharpness(each[1]) if off <= reach + 1e-6 else -off

            seconds, frame = max(own, key=merit)
            if mark < self.marks(every) or abs(seconds - mark * every) <= reach or not self.seconds:
                upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield Still(mark, seconds, np.ascontiguousarray(upright))

    def _frames(self, every: float, reach: float) -> Iterator[tuple[float, av.VideoFrame]]:
        """In order, without long stretches between marks. It ends where the video is damaged."""
        with self._open() as container, suppress(av.FFmpegError):
            stream = container.streams.video[0]
            stream.cctx.thread_type = "AUTO"
            frames, last, sought = enumerate(container.decode(stream)), -math.inf, 0.0
            while following := next(frames, None):
                number, frame = following
                timed = frame.pts is not None  # a raw stream has no times
                seconds = (
                    (frame.time or 0) - self._start
                    if timed
                    else number / float(stream.guessed_rate or 30)
                )
                if seconds <= last:
                    continue
                yield (last := seconds), frame
                # Early, since some containers seek to a frame that needs earlier ones to decode.
                wanted = math.ceil((seconds - reach) / every) * every - reach - 1
                if (
                    timed
                    and stream.time_base
                    and wanted - seconds > SEEK_SECONDS
                    and wanted > sought
                ):
                    container.seek(
                        int(((sought := wanted) + self._start) / stream.time_base), stream=stream
                    )
                    frames = enumerate(container.decode(stream))

    def _open(self) -> "av.container.InputContainer":
        """A playlist that is named as a video must not reach the network."""
        return av.open(str(self._path), options={"protocol_whitelist": "file"})


def _sharpness(frame: av.VideoFrame) -> float:
    """Only frames of the same ground are compared, so the Laplacian's spread will do."""
    grey: NDArray[Any] = frame.to_ndarray(format="gray")
    if (shrink := max(grey.shape) // _SHARPNESS_SIDE) > 1:
        grey = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item())
