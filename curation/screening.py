"""Flags the frames that a person should look at."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import log, sqrt
from statistics import median

from curation.coco import Frame, Picture
from curation.flags import Flag
from curation.memo import Memo
from curation.parallel import Track, attempt_each
from curation.views import Views

LOW_RESOLUTION = 0.6  # of the usual frame's side
ODD_ASPECT = 1.2  # times wider or narrower than the usual frame
MIN_SIDE = 64
# A size that this many frames share is a second camera, not a fault.
CAMERA_SHARE, CAMERA_FRAMES = 0.1, 5


def size_flags(frames: Sequence[Frame]) -> Iterator[Flag]:
    """Compare each frame's size with the set's own. A portrait frame counts as its landscape."""
    sides = [(max(frame.size_wh), min(frame.size_wh)) for frame in frames]
    counts = Counter(sides)
    enough = max(CAMERA_FRAMES, min(CAMERA_SHARE * len(frames), 10 * CAMERA_FRAMES))
    cameras = [size for size, count in counts.items() if count >= enough]
    typical = sorted(sides, key=lambda size: size[0] * size[1])[len(sides) // 2]
    usual = cameras or [typical]
    aspects = [long / short for long, short in cameras] or [median(a / b for a, b in sides)]
    smallest = min(usual, key=lambda size: size[0] * size[1])

    for frame, (long, short) in zip(frames, sides, strict=True):
        size = f"{frame.width}x{frame.height}"
        share = sqrt(long * short / (smallest[0] * smallest[1]))
        if share < LOW_RESOLUTION:
            detail = "{} has {:.0%} of the pixels of the usual {}x{}".format(
                size, share**2, *smallest
            )
            yield Flag(frame.file_name, "low_resolution", detail)
        elif short < MIN_SIDE:
            yield Flag(frame.file_name, "low_resolution", f"{size} has a side under {MIN_SIDE} px")
        nearest = min(aspects, key=lambda aspect: abs(log(long / short / aspect)))
        if abs(log(long / short / nearest)) > log(ODD_ASPECT):
            detail = f"{size} has sides of {long / short:.2f} to 1; the usual is {nearest:.2f} to 1"
            yield Flag(frame.file_name, "odd_dimensions", detail)


def corrupt_flags(
    frames: Sequence[Frame], views: Views, memo: Memo, track: Track
) -> Iterator[Flag]:
    """Decode each frame strictly. At an eighth of the size, every byte of a JPEG is still read."""

    def decode(frame: Frame) -> None:
        views.first(frame, _eighth(frame))
        if frame.second_view:
            views.second(frame, _eighth(frame.second_view))

    keys = {frame.id: views.stamp(frame) for frame in frames}
    unknown = [frame for frame in frames if not memo.recall(keys[frame.id], bool)]
    for frame, error in track(attempt_each(decode, unknown), "Screening frames", len(unknown)):
        if error:
            yield Flag(frame.file_name, "corrupt", str(error))
        else:
            memo.keep(keys[frame.id], True)


def _eighth(picture: Picture) -> tuple[int, int]:
    return -(-picture.width // 8), -(-picture.height // 8)
