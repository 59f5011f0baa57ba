"""Takes the sharpest frame near each mark of a video."""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cv2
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
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise BadFileError("bad_video", "is not a file")
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self._rate = self._capture.get(cv2.CAP_PROP_FPS)
        if not self._capture.isOpened() or not self._rate > 0:
            raise BadFileError("bad_video", "is not a video that can be read")
        self.seconds = max(0, self._capture.get(cv2.CAP_PROP_FRAME_COUNT) - 1) / self._rate

    def marks(self, every: float) -> int:
        return math.floor(self.seconds / every + 1e-9) + 1

    def close(self) -> None:
        self._capture.release()

    def stills(self, every: float) -> Iterator[Still]:
        """Marks are at 0, `every`, and so on. Each frame can serve one mark at most."""
        reach = min(every / 2, max(min(REACH_SECONDS, every / 4), 0.51 / self._rate))
        best, best_sharpness, sought = None, -1.0, 0
        with closing(self):
            while self._capture.grab():
                seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                mark = math.floor((seconds + reach) / every)
                near = seconds <= mark * every + reach
                if best and (mark != best.mark or not near):
                    yield best._replace(rgb=cv2.cvtColor(best.rgb, cv2.COLOR_BGR2RGB))
                    best, best_sharpness = None, -1.0
                if near:
                    decoded, picture = self._capture.retrieve()
                    if decoded and (sharpness := _sharpness(picture)) > best_sharpness:
                        best, best_sharpness = Still(mark, seconds, picture), sharpness
                    continue
                next_start = (mark + 1) * every - reach
                if self.seconds and next_start > self.seconds:
                    return
                if next_start - seconds > SEEK_SECONDS and sought <= mark:
                    sought = mark + 1
                    self._capture.set(cv2.CAP_PROP_POS_MSEC, next_start * 1000)
            if best:
                yield best._replace(rgb=cv2.cvtColor(best.rgb, cv2.COLOR_BGR2RGB))


def _sharpness(bgr: NDArray[Any]) -> float:
    """Only frames of the same ground are compared, so the Laplacian's spread will do."""
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    if (shrink := max(grey.shape) // _SHARPNESS_SIDE) > 1:
        grey = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item())
