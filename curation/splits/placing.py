"""Gives each frame its part: by dealing groups or by cutting, and then with a buffer between."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from curation.camera import Floats
from curation.errors import UserError
from curation.splits.chosen_groups import matching
from curation.splits.cutting import cheapest_band
from curation.splits.dealing import LACKING, deal
from curation.splits.groups import Grouping, groupings
from curation.splits.layouts import Indices, Layout, Mask
from curation.splits.table import PARTS, SHARES
from curation.splits.whereabouts import Whereabouts, members_by

NOWHERE, TRAIN, VAL, TEST = -1, 0, 1, 2
BUFFER = "in the gap between two parts"
NO_POSITION = "no position, so its ground is not known"
_WORTH_A_CUT = 0.05  # of the frames; a part that lacks fewer is left as it is
_MAX_TRIES, _MAX_WORK = 12, 4000  # a small survey loses most to its buffer, and is quickly cut


@dataclass(frozen=True)
class Request:
    """`earlier` is each frame's part in the last split, and duplicates share a `pictures` value."""

    how: str
    test_globs: Sequence[str]
    earlier: Indices
    pictures: Sequence[str]
    by_region: bool
    seed: int


@dataclass(frozen=True)
class Placing:
    """`reasons` says why a frame is in no part. `passed_over` says why whole flights were not."""

    method: str
    groups: list[str]
    parts: Indices
    reasons: dict[int, str]
    passed_over: str = ""


class _Unfit(UserError):
    """One way of grouping cannot make a split; another may."""


def place_frames(where: Whereabouts, request: Request) -> Placing:
    """The first way of grouping that gives each part anomalous frames; else the first possible."""
    possible, failure, passed_over = [], _Unfit(), ""
    for grouping in groupings(where, request.how):
        try:
            placing = _place(where, grouping, request, passed_over)
        except _Unfit as error:
            failure, passed_over = error, str(error).partition(". ")[0]
            continue
        tested = where.anomalous[placing.parts == TEST]
        one_sided = grouping.method == "field" and tested.all() and not request.by_region
        if request.test_globs or (tested.any() and not one_sided):
            return placing
        possible.append(placing)
        passed_over = "Too few of them hold anomalous frames"
    if possible:
        return possible[0]
    if (request.earlier != NOWHERE).any():
        raise UserError(
            f"{failure} The last split's places were kept; --reshuffle lets go of them."
        )
    raise UserError(str(failure))


def _place(where: Whereabouts, grouping: Grouping, request: Request, passed_over: str) -> Placing:
    weights = np.eye(2)[where.anomalous.astype(int)]
    if request.by_region:
        weights[:] = (1, 1)  # each frame brings ground of both classes
    random, layout = np.random.default_rng(request.seed), grouping.layout
    flights = grouping.groups or where.flights
    named = matching(request.test_globs, where.names, flights)
    shares = _shares(bool(request.test_globs))
    if grouping.groups:
        groups = grouping.groups
        pinned = _whole_groups(groups, named, request, grouping.method)
        reasons = _copies(where, request.pictures, groups, pinned)
        weights[list(reasons)] = 0
        parts = _dealt(groups, pinned, weights, random, shares)
        parts[list(reasons)] = NOWHERE
        if layout:
            reasons |= _buffer(layout, parts)
    else:
        assert layout
        pinned = np.where(named, TEST, request.earlier)
        if grouping.method == "ground" and named.any() and _only_dates_differ(where, named):
            layout = where.ground_by_day
        count = int(np.clip(_MAX_WORK // len(pinned), 1, _MAX_TRIES))
        tries = (_cut(layout, pinned, weights, random, shares) for _ in range(count))
        parts = min(tries, key=lambda parts: _cost(parts, weights))
        reasons = {
            index: BUFFER if layout.known[index] else NO_POSITION
            for index in np.flatnonzero(parts == NOWHERE).tolist()
        }
        groups = [f"{grouping.method}-{part + 1}" if part != NOWHERE else "" for part in parts]
        # A frame that keeps its place outranks any that is new to one.
        rank = np.where(pinned == parts, parts + len(PARTS), parts)
        reasons = _copies(where, request.pictures, groups, rank) | reasons
        parts[list(reasons)] = NOWHERE
    _require_classes(where, parts, grouping, request)
    return Placing(grouping.method, groups, parts, reasons, "" if grouping.groups else passed_over)


def _whole_groups(groups: Sequence[str], named: Mask, request: Request, method: str) -> Indices:
    """A group goes where --test or its frames' earlier places say, and the more held out wins."""
    pinned, automatic = np.where(named, TEST, request.earlier), request.how == "auto"
    for name, members in members_by(groups).items():
        if automatic and named[members].any() and not named[members].all():
            if method == "field" or len(set(groups)) < len(PARTS):
                raise _Unfit(f"--test names a part of {name}.")
        elif automatic and len(set(pinned[members]) - {NOWHERE}) > 1:
            raise _Unfit(f"The last split cut {name}, and its frames keep their places.")
        pinned[members] = pinned[members].max()
    return pinned


def _dealt(
    groups: Sequence[str],
    pinned: Indices,
    weights: Floats,
    random: np.random.Generator,
    shares: Floats,
) -> Indices:
    members = [own for _, own in sorted(members_by(groups).items()) if weights[own].any()]
    free = [own for own in members if pinned[own[0]] == NOWHERE]
    held, named = _held(pinned, weights), not shares[TEST]
    if len(free) < (held.sum(axis=1) == 0).sum():
        left = len([own for own in members if not named or pinned[own[0]] != TEST])
        raise _Unfit(
            f"{'--test leaves' if named else 'The frames make'} {left} "
            f"group{'s' * (left != 1)}. Train, val and test each need their own: "
            "label more flights, or use --group-by auto."
        )
    counts = np.array([weights[own].sum(axis=0) for own in free]).reshape(-1, 2)
    parts = pinned.copy()
    for own, part in zip(free, deal(counts, held, shares, random), strict=True):
        parts[own] = part
    return parts


def _cut(
    layout: Layout, pinned: Indices, weights: Floats, random: np.random.Generator, shares: Floats
) -> Indices:
    parts = np.where(layout.known, pinned, NOWHERE)
    growing = [part for part in (TEST, VAL) if shares[part]]

    def free_for(part: int) -> Mask:
        waiting = (parts == NOWHERE) & layout.known
        return waiting & ~layout.touching(waiting, (parts != part) & (parts != NOWHERE))

    _buffer(layout, parts)
    for part in growing:  # a new flight over ground that is held out is held out with it
        parts[layout.touching(free_for(part), parts == part)] = part
    for part in growing:
        if not (free := free_for(part)).any():
            continue
        held, spare = _held(parts, weights), weights[free].sum(axis=0)
        share = shares[part] / shares[: part + 1].sum()
        among = weights[free_for(TRAIN) | free].sum(axis=0) + held[: part + 1].sum(axis=0)
        wanted = share * among - held[part]
        if not held[part].any() or wanted.sum() > _WORTH_A_CUT * weights.sum():
            asked = np.clip(wanted / np.maximum(spare, 1), 0, 1)
            parts[cheapest_band(layout, free, weights, asked, random)] = part
    for part in (TRAIN, *growing):
        parts[free_for(part)] = part
    return parts


def _cost(parts: Indices, weights: Floats) -> float:
    """A missing class is worst. After that, each part's frames count as much as its share."""
    held = _held(parts, weights)
    return float(((held == 0) @ LACKING).sum() - SHARES @ np.log(held + 1).mean(axis=1))


def _only_dates_differ(where: Whereabouts, named: Mask) -> bool:
    """Whether --test names whole days, and so asks about a new date, not about new ground."""
    days = np.array(where.days)
    return set(days[named]).isdisjoint(days[~named])


def _buffer(layout: Layout, parts: Indices) -> dict[int, str]:
    """Where two parts touch, take the frames of the less held out one away."""
    before = parts.copy()
    for part in (VAL, TRAIN):
        parts[layout.touching(parts == part, parts > part)] = NOWHERE
    return dict.fromkeys(np.flatnonzero(parts != before).tolist(), BUFFER)


def _copies(
    where: Whereabouts, pictures: Sequence[str], groups: Sequence[str], rank: Indices
) -> dict[int, str]:
    """A picture that lies in two groups could be on two sides, so only one group keeps it."""
    firsts, reasons = dict[str, int](), {}
    for index in np.argsort(-rank, kind="stable").tolist():
        first = firsts.setdefault(pictures[index], index)
        if groups[first] != groups[index]:
            reasons[index] = f"the same picture as {where.names[first]}"
    return reasons


def _require_classes(
    where: Whereabouts, parts: Indices, grouping: Grouping, request: Request
) -> None:
    if grouping.groups:
        holding = {
            group for group, own in zip(grouping.groups, where.anomalous, strict=True) if own
        }
        cause = (
            f"they lie in {len(holding)} of {len(set(grouping.groups))} groups. "
            "Label more flights, or use --group-by auto."
        )
    elif grouping.method == "ground":
        cause = (
            "the footprints overlap too much to be cut apart. Label a larger area or more flights, "
            "or accept the overlap with --group-by sequence."
        )
    else:
        cause = "they lie too close together to be cut apart. Label more frames."
    for part in (TRAIN, VAL):
        if not where.anomalous[parts == part].any():
            raise _Unfit(
                f"No anomalous frame is left for {PARTS[part]}: there are "
                f"{where.anomalous.sum():,}, and {cause}"
            )
    if not (parts == TEST).any():
        raise _Unfit("No frame is left for test. Label more frames or flights.")
    if where.anomalous[parts == TRAIN].all() and not request.by_region:
        raise _Unfit("No normal frame is left for train. Label normal frames in more flights.")


def _shares(named: bool) -> Floats:
    shares = np.multiply(SHARES, (1, 1, not named))
    return shares / shares.sum()


def _held(parts: Indices, weights: Floats) -> Floats:
    return np.array([weights[parts == part].sum(axis=0) for part in (TRAIN, VAL, TEST)])
