"""Finds the frames that a person should look at, by comparing each with the set's own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import log
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from cropscout.curation.coco import Frame
from cropscout.curation.labels.decisions import Decisions
from cropscout.curation.screening.issues import Issue
from cropscout.curation.screening.quality import Quality, reduction

# Times the usual frame's, and then the limits that hold for any set.
LOW_RESOLUTION, MIN_SIDE = 0.6, 64
ODD_ASPECT = 1.2
BLURRY, MIN_SHARPNESS = 0.8, 0.3
DARK, MIN_BRIGHTNESS = 0.6, 30
BRIGHT, MAX_BRIGHTNESS = 1.4, 235
HAZY = 0.6  # of the contrast that nearly every training frame has
MORE_WASHED_OUT = 0.15  # of the pixels
SPREADS = 5  # where sizes vary anyway, an outlier is this many median deviations away

# A size that this many frames share is a second camera, not a fault.
CAMERA_SHARE, CAMERA_FRAMES = 0.1, (5, 50)


class Usual(Struct):
    """The median frame of a `size`, or of all with None. Sharpness is for one `reduction`."""

    size: tuple[int, int] | None
    reduction: int
    quality: Quality


class Reference(Struct):
    """What a model's training frames were like, for screening the frames that it scores."""

    usual: list[Usual]
    sizes: list[tuple[int, int]]
    least_contrast: float
    min_side: int | None
    max_aspect: float | None


def size_issues(
    frames: Sequence[Frame],
    min_side: int | None = None,
    max_aspect: float | None = None,
    known: Sequence[tuple[int, int]] = (),
) -> Iterator[Issue]:
    """`min_side` and `max_aspect` are absolute limits. `known` sizes count as usual."""
    sides = list(map(_sides, frames))
    cameras = [*_cameras(frames), *known]
    typical = sorted(sides, key=_area)[len(sides) // 2]
    smallest = min(cameras or [typical], key=_area)
    aspects = [a / b for a, b in cameras] or [median(a / b for a, b in sides)]
    smaller = [log(_area(smallest) / _area(size)) / 2 for size in sides]
    nearest = [min(aspects, key=lambda usual: abs(log(a / b / usual))) for a, b in sides]
    odder = [abs(log(a / b / usual)) for (a, b), usual in zip(sides, nearest, strict=True)]
    spread = 0 if cameras else median(map(abs, smaller))
    too_small = max(-log(LOW_RESOLUTION), SPREADS * spread)
    too_odd = max(log(ODD_ASPECT), SPREADS * median(odder))

    for index, (frame, (long, short)) in enumerate(zip(frames, sides, strict=True)):
        name, size = frame.file_name, f"{frame.width}x{frame.height}"
        if smaller[index] > too_small:
            share = f"{long * short / _area(smallest):.0%} of the pixels"
            yield Issue(
                name,
                "low_resolution",
                f"{size} has {share} of the usual {smallest[0]}x{smallest[1]}",
            )
        elif short < (limit := min_side or MIN_SIDE):
            yield Issue(name, "low_resolution", f"{size} has a side under the limit of {limit} px")
        shape = f"{size} has sides of {long / short:.2f} to 1"
        if odder[index] > too_odd:
            yield Issue(name, "odd_dimensions", f"{shape}; the usual is {nearest[index]:.2f} to 1")
        elif max_aspect and long / short > max_aspect:
            yield Issue(name, "odd_dimensions", f"{shape}; the limit is {max_aspect:g} to 1")


def usual_qualities(frames: Sequence[Frame], measures: Mapping[str, Quality]) -> list[Usual]:
    sound = [frame for frame in frames if not measures[frame.file_name].corrupt]
    cameras, found = _cameras(frames), []
    keys = {(_sides(each) if _sides(each) in cameras else None, reduction(each)) for each in sound}
    for size, shrink in sorted(keys | {(None, shrink) for _, shrink in keys}, key=str):
        peers = [frame for frame in sound if size in (None, _sides(frame))]
        # Sharpness depends on the scale that it was measured at.
        alike = [measures[each.file_name].sharpness for each in peers if reduction(each) == shrink]
        sharp = [value for value in alike if value is not None]
        quality = Quality(
            brightness=median(measures[each.file_name].brightness for each in peers),
            washed_out=median(measures[each.file_name].washed_out for each in peers),
            sharpness=median(sharp) if sharp else None,
        )
        found.append(Usual(size, shrink, quality))
    return found


def quality_issues(
    frames: Sequence[Frame], measures: Mapping[str, Quality], usual: Sequence[Usual] = ()
) -> Iterator[Issue]:
    """A frame is compared with those of its own size, or with all where there are few of those."""
    known = {
        (each.size, each.reduction): each.quality
        for each in usual or usual_qualities(frames, measures)
    }
    of_all = next((each for (size, _), each in known.items() if not size), Quality())
    for frame in frames:
        own, shrink = measures[frame.file_name], reduction(frame)
        peer = known.get((_sides(frame), shrink)) or known.get((None, shrink))
        if own.corrupt:
            yield Issue(frame.file_name, "corrupt", f"it cannot be decoded in full: {own.corrupt}")
        elif fault := _fault(own, peer or replace(of_all, sharpness=None)):
            yield Issue(frame.file_name, *fault)


def reference_of(
    frames: Sequence[Frame],
    measures: Mapping[str, Quality],
    min_side: int | None,
    max_aspect: float | None,
) -> Reference:
    contrasts = sorted(
        each.contrast for frame in frames if not (each := measures[frame.file_name]).corrupt
    )
    least = contrasts[len(contrasts) // 50] if contrasts else 0
    return Reference(
        usual_qualities(frames, measures), _cameras(frames), least, min_side, max_aspect
    )


def issues_against(
    reference: Reference | None, frames: Sequence[Frame], measures: Mapping[str, Quality]
) -> Iterator[Issue]:
    """What screening would say of these among the training frames, or else among each other."""
    if not frames:
        return
    reference = reference or Reference([], [], 0, None, None)
    yield from size_issues(frames, reference.min_side, reference.max_aspect, reference.sizes)
    if reference.usual:
        yield from quality_issues(frames, measures, reference.usual)
    measured = {each.reduction for each in reference.usual}
    yield from quality_issues(
        [each for each in frames if reduction(each) not in measured], measures
    )
    for frame in frames:
        if (own := measures[frame.file_name].contrast) < HAZY * reference.least_contrast:
            least = reference.least_contrast
            detail = f"contrast {own:.2f}; nearly all training frames had {least:.2f} or more"
            yield Issue(frame.file_name, "hazy", detail)


def duplicate_issues(sets: Sequence[Sequence[Frame]], decisions: Decisions) -> Iterator[Issue]:
    """Dropped frames do not count, so a set is settled when one frame of it is left."""
    for number, members in enumerate(sets, 1):
        left = [each for each in members if decisions[each.file_name].decision != "drop"]
        classes = Counter(decisions[each.file_name].anomalous(each) for each in left)
        for frame in members:
            others = (each for each in left if each is not frame)
            if (other := next(others, None)) is None:
                continue
            same = "image data" if other.fingerprint == frame.fingerprint else "picture"
            detail = f"set {number} ({len(left)} frames): the same {same} as {other.file_name}"
            yield Issue(frame.file_name, "duplicate", detail)
            if classes[True] and classes[False]:
                detail = f"set {number}: {classes[True]} are anomalous and {classes[False]} normal"
                yield Issue(frame.file_name, "label_conflict", detail)


def _fault(own: Quality, usual: Quality) -> tuple[str, str] | None:
    """One fault at most: a badly exposed frame has too little detail to judge its sharpness."""
    grey = f"mean grey {own.brightness:.0f} of 255; the usual is {usual.brightness:.0f}"
    if own.brightness < max(DARK * usual.brightness, MIN_BRIGHTNESS):
        return "dark", grey
    if own.washed_out > usual.washed_out + MORE_WASHED_OUT:
        return (
            "bright",
            f"{own.washed_out:.0%} is nearly white; the usual is {usual.washed_out:.0%}",
        )
    if own.brightness > min(BRIGHT * usual.brightness, MAX_BRIGHTNESS):
        return "bright", grey
    if own.sharpness is None or usual.sharpness is None:
        return None
    if own.sharpness < max(BLURRY * usual.sharpness, MIN_SHARPNESS):
        return (
            "blurry",
            f"fine detail is {own.sharpness:.2f} of coarse; the usual is {usual.sharpness:.2f}",
        )
    return None


def _cameras(frames: Sequence[Frame]) -> list[tuple[int, int]]:
    fewest, always = CAMERA_FRAMES
    enough = max(fewest, min(CAMERA_SHARE * len(frames), always))
    return [size for size, count in Counter(map(_sides, frames)).items() if count >= enough]


def _sides(frame: Frame) -> tuple[int, int]:
    """A portrait frame counts as its landscape."""
    return max(frame.size_wh), min(frame.size_wh)


def _area(size: tuple[int, int]) -> int:
    return size[0] * size[1]
