"""The ways of keeping frames together that a `--group-by` allows, the strictest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from curation.errors import UserError
from curation.splits.chosen_groups import pattern_groups, table_groups
from curation.splits.layouts import Layout
from curation.splits.names import MIN_GROUPS, folder_flights
from curation.splits.table import groups_file
from curation.splits.whereabouts import MOST, Whereabouts

METHODS = ("auto", "folder", "flight", "date", "field", "ground", "sequence")


@dataclass(frozen=True)
class Grouping:
    """Whole `groups` are dealt; without any, the `layout` is cut.

    Either way, frames that touch in the layout do not end on two sides.
    """

    method: str
    groups: list[str] | None = None
    layout: Layout | None = None


def groupings(where: Whereabouts, how: str) -> Iterator[Grouping]:
    if how in ("field", "ground") and not where.positioned:
        raise UserError(
            f"--group-by {how} needs a GPS position in {MOST:.0%} of the frames, and "
            f"{where.ground.known.sum():,} of {len(where.frames):,} have one. Use auto."
        )
    match how:
        case "auto":
            yield from _automatic(where)
        case "folder":
            cards = not _enough(where.folders)
            yield Grouping("folder", folder_flights(where.paths, cards=cards))
        case "flight":
            timed = where.timed_flights
            yield Grouping("flight", timed) if timed and _enough(timed) else _flights(where)
        case "date":
            if not where.timed_flights:
                raise UserError(
                    f"--group-by date needs a capture time in {MOST:.0%} of the frames."
                )
            yield Grouping("date", where.days)
        case "field":
            yield _fields(where)
        case "ground":
            yield Grouping("ground", layout=where.ground)
        case "sequence":
            yield _by_name(where)
        case _ if path := groups_file(how):
            yield Grouping("table", table_groups(path, where.names))
        case _:
            yield Grouping("pattern", pattern_groups(how, where.names, METHODS))


def _automatic(where: Whereabouts) -> Iterator[Grouping]:
    flights = _flights(where)
    if not where.positioned:
        yield flights
        yield _by_name(where)
        return
    yield _fields(where)
    # Flights over the same ground on one day are neither a new field nor a new date.
    days = where.joined_by_ground(flights.groups or [], same_day=True)
    yield Grouping(flights.method, days, where.ground_by_day)
    yield Grouping("ground", layout=where.ground)


def _flights(where: Whereabouts) -> Grouping:
    if _enough(where.folders):
        return Grouping("folder", where.folders)
    if timed := where.timed_flights:
        if len(set(timed)) >= len(set(where.folders)):
            return Grouping("flight", timed)
        return Grouping("folder", where.folders)
    return Grouping(
        "folder" if where.named_flights == where.folders else "series", where.named_flights
    )


def _fields(where: Whereabouts) -> Grouping:
    fields = where.joined_by_ground(_flights(where).groups or [], same_day=False)
    return Grouping("field", fields, where.ground)


def _by_name(where: Whereabouts) -> Grouping:
    tiled = all(places is not None for places in where.grids)
    return Grouping("tiles" if tiled else "sequence", layout=where.by_name)


def _enough(groups: Sequence[str]) -> bool:
    return len(set(groups) - {"."}) >= MIN_GROUPS
