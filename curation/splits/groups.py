"""The ways of keeping frames together that a `--group-by` allows, the strictest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cropscout.curation.common.errors import UserError
from cropscout.curation.splits.footprints import Layout
from cropscout.curation.splits.frame_index import MIN_COVERAGE, FrameIndex
from cropscout.curation.splits.path_hints import MIN_GROUPS, folder_flights
from cropscout.curation.splits.table import groups_file
from cropscout.curation.splits.user_groups import pattern_groups, table_groups

METHODS = ("auto", "folder", "flight", "date", "field", "ground", "sequence")


@dataclass(frozen=True)
class Grouping:
    """Whole `groups` are assigned; without any, the `layout` is cut.

    Either way, frames that touch in the layout do not end on two sides.
    """

    method: str
    groups: list[str] | None = None
    layout: Layout | None = None
    joined: bool = False  # flights that share their ground have become one group


def groupings(frame_index: FrameIndex, how: str) -> Iterator[Grouping]:
    if not frame_index.positioned and (
        how == "field" or (how == "ground" and not frame_index.pictures_give_ground)
    ):
        raise UserError(
            f"--group-by {how} needs a GPS position in {MIN_COVERAGE:.0%} of the frames, and "
            f"{frame_index.footprints.known.sum():,} of {len(frame_index.frames):,} have one. "
            "Use auto."
        )
    match how:
        case "auto":
            yield from _automatic(frame_index)
        case "folder":
            cards = not _enough(frame_index.folders)
            yield Grouping("folder", folder_flights(frame_index.paths, cards=cards))
        case "flight":
            timed = frame_index.timed_flights
            yield Grouping("flight", timed) if timed and _enough(timed) else _flights(frame_index)
        case "date":
            if not frame_index.timed_flights:
                raise UserError(
                    f"--group-by date needs a capture time in {MIN_COVERAGE:.0%} of the frames."
                )
            yield Grouping("date", frame_index.days)
        case "field":
            yield _fields(frame_index)
        case "ground":
            yield Grouping("ground", layout=frame_index.ground_to_cut)
        case "sequence":
            yield _by_name(frame_index)
        case _ if path := groups_file(how):
            yield Grouping("table", table_groups(path, frame_index.names))
        case _:
            yield Grouping("pattern", pattern_groups(how, frame_index.names, METHODS))


def _automatic(frame_index: FrameIndex) -> Iterator[Grouping]:
    yield _fields(frame_index)
    # Flights over the same ground on one day are neither a new field nor a new date.
    flights = _flights(frame_index)
    days = frame_index.joined_by_ground(flights.groups or [], same_day=True)
    yield Grouping(flights.method, days, frame_index.ground_by_day, days != flights.groups)
    if frame_index.positioned or frame_index.pictures_give_ground:
        yield Grouping("ground", layout=frame_index.ground_to_cut)
    else:
        yield _by_name(frame_index, frame_index.pictures)


def _flights(frame_index: FrameIndex) -> Grouping:
    if _enough(frame_index.folders):
        return Grouping("folder", frame_index.folders)
    if timed := frame_index.timed_flights:
        if len(set(timed)) >= len(set(frame_index.folders)):
            return Grouping("flight", timed)
        return Grouping("folder", frame_index.folders)
    return Grouping(
        "folder" if frame_index.named_flights == frame_index.folders else "series",
        frame_index.named_flights,
    )


def _fields(frame_index: FrameIndex) -> Grouping:
    flights = _flights(frame_index)
    fields = frame_index.joined_by_ground(flights.groups or [], same_day=False)
    method = "field" if frame_index.positioned else flights.method
    return Grouping(method, fields, frame_index.ground, fields != flights.groups)


def _by_name(frame_index: FrameIndex, *also: Layout) -> Grouping:
    method = "tiles" if frame_index.tiled else "sequence"
    return Grouping(method, layout=frame_index.by_name.also(*also))


def _enough(groups: Sequence[str]) -> bool:
    return len(set(groups) - {"."}) >= MIN_GROUPS
