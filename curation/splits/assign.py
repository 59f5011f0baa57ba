"""Gives each frame its part: by whole groups or by cutting, and then with a buffer between."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.groups import Indices, Mask, members_by
from cropscout.curation.common.text import count
from cropscout.curation.geo.camera import Floats
from cropscout.curation.splits.assign_groups import MISSING_CLASS_COST, assign_groups
from cropscout.curation.splits.footprints import Layout
from cropscout.curation.splits.frame_index import FrameIndex
from cropscout.curation.splits.groups import Grouping, groupings
from cropscout.curation.splits.spatial_cut import cheapest_band
from cropscout.curation.splits.table import PARTS, SHARES
from cropscout.curation.splits.user_groups import matching

UNASSIGNED, TRAIN, VAL, TEST = -1, 0, 1, 2
BUFFER = "in the gap between two parts"
NO_POSITION = "no position, so its ground is not known"
_GROUP_NAMES = {"field": "field", "date": "day", "table": "group", "pattern": "group"}
_WORTH_A_CUT = 0.05  # of the frames; a part that lacks fewer is left as it is
_MAX_TRIES, _MAX_WORK = 12, 4000  # a small survey loses most to its buffer, and is quickly cut


@dataclass(frozen=True)
class SplitRequest:
    """`earlier` is each frame's part in the last split. Duplicates share their key."""

    how: str
    test_globs: Sequence[str]
    earlier: Indices
    duplicate_keys: Sequence[str]
    by_token: bool
    seed: int


@dataclass(frozen=True)
class Assignment:
    """`reasons` says why a frame is in no part."""

    method: str
    groups: list[str]
    parts: Indices
    reasons: dict[int, str]
    why_not_flights: str = ""


class _Unfit(UserError):
    """One way of grouping cannot make a split; another may."""


def assign_frames(frame_index: FrameIndex, request: SplitRequest) -> Assignment:
    """The first way of grouping that gives each part anomalous frames; else the first possible."""
    possible, failure, why_not_flights = [], _Unfit(), ""
    for grouping in groupings(frame_index, request.how):
        try:
            assignment = _place(frame_index, grouping, request, why_not_flights)
        except _Unfit as error:
            failure, why_not_flights = error, str(error).partition(". ")[0]
            if grouping.joined and not request.test_globs:
                why_not_flights = "Flights or folders share much of their ground"
            continue
        tested = frame_index.anomalous[assignment.parts == TEST]
        one_sided = grouping.method == "field" and tested.all() and not request.by_token
        if request.test_globs or (tested.any() and not one_sided):
            return assignment
        possible.append(assignment)
        why_not_flights = "Too few flights hold anomalous frames"
    if possible:
        return possible[0]
    if (request.earlier != UNASSIGNED).any():
        raise UserError(f"{failure} The last split's parts were kept; --reshuffle lets go of them.")
    raise UserError(str(failure))


def _place(
    frame_index: FrameIndex, grouping: Grouping, request: SplitRequest, why_not_flights: str
) -> Assignment:
    weights = np.eye(2)[frame_index.anomalous.astype(int)]
    if request.by_token:
        weights[:] = (1, 1)  # each frame brings ground of both classes
    random, layout = np.random.default_rng(request.seed), grouping.layout
    flights = grouping.groups or frame_index.flights
    named = _named_for_test(frame_index, flights, request)
    shares = _shares(bool(request.test_globs))
    if grouping.groups:
        groups = grouping.groups
        pinned = _whole_groups(groups, named, request, grouping.method)
        reasons = _copies(frame_index, request.duplicate_keys, groups, pinned)
        weights[list(reasons)] = 0
        parts = _assign_whole_groups(groups, pinned, weights, random, shares, grouping.method)
        parts[list(reasons)] = UNASSIGNED
        if layout:
            reasons |= _buffer(layout, parts)
    else:
        assert layout
        pinned = np.where(named, TEST, request.earlier)
        if named.any() and _only_dates_differ(frame_index, named):
            layout = layout.apart_by(frame_index.days)
        attempts = int(np.clip(_MAX_WORK // len(pinned), 1, _MAX_TRIES))
        tries = (_cut(layout, pinned, weights, random, shares) for _ in range(attempts))
        parts = min(tries, key=lambda parts: _cost(parts, weights))
        reasons = {
            index: BUFFER if layout.known[index] else NO_POSITION
            for index in np.flatnonzero(parts == UNASSIGNED).tolist()
        }
        groups = [f"{grouping.method}-{part + 1}" if part != UNASSIGNED else "" for part in parts]
        # A frame that keeps its place outranks any that is new to one.
        rank = np.where(pinned == parts, parts + len(PARTS), parts)
        reasons = _copies(frame_index, request.duplicate_keys, groups, rank) | reasons
        parts[list(reasons)] = UNASSIGNED
    _require_classes(frame_index, parts, grouping, request)
    return Assignment(
        grouping.method, groups, parts, reasons, "" if grouping.groups else why_not_flights
    )


def _named_for_test(frame_index: FrameIndex, flights: Sequence[str], request: SplitRequest) -> Mask:
    """Once test has its frames, the globs only add new ones: names may have changed since."""
    settled = bool((request.earlier == TEST).any())
    named = matching(request.test_globs, frame_index.names, flights, required=not settled)
    return named & (request.earlier == UNASSIGNED) if settled else named


def _whole_groups(
    groups: Sequence[str], named: Mask, request: SplitRequest, method: str
) -> Indices:
    """A group goes where --test or its frames' earlier places say, and the more held out wins."""
    pinned, automatic = np.where(named, TEST, request.earlier), request.how == "auto"
    for name, members in members_by(groups).items():
        if automatic and named[members].any() and not (pinned[members] == TEST).all():
            if method == "field" or len(set(groups)) < len(PARTS):
                raise _Unfit(f"--test names a part of {name}.")
        elif automatic and len(set(pinned[members]) - {UNASSIGNED}) > 1:
            raise _Unfit(f"The last split cut {name}, and its frames keep their parts.")
        pinned[members] = pinned[members].max()
    return pinned


def _assign_whole_groups(
    groups: Sequence[str],
    pinned: Indices,
    weights: Floats,
    random: np.random.Generator,
    shares: Floats,
    method: str,
) -> Indices:
    members = [own for _, own in sorted(members_by(groups).items()) if weights[own].any()]
    free = [own for own in members if pinned[own[0]] == UNASSIGNED]
    held, named = _held(pinned, weights), not shares[TEST]
    if len(free) < (held.sum(axis=1) == 0).sum():
        left = len([own for own in members if not named or pinned[own[0]] != TEST])
        cause = "--test leaves" if named else "There is" if left == 1 else "There are"
        raise _Unfit(
            f"{cause} only {count(left, _GROUP_NAMES.get(method, 'flight'))}. Train, val and "
            "test each need their own: label more flights, or use --group-by auto."
        )
    counts = np.array([weights[own].sum(axis=0) for own in free]).reshape(-1, 2)
    parts = pinned.copy()
    for own, part in zip(free, assign_groups(counts, held, shares, random), strict=True):
        parts[own] = part
    return parts


def _cut(
    layout: Layout, pinned: Indices, weights: Floats, random: np.random.Generator, shares: Floats
) -> Indices:
    parts = np.where(layout.known, pinned, UNASSIGNED)
    growing = [part for part in (TEST, VAL) if shares[part]]

    def free_for(part: int) -> Mask:
        waiting = (parts == UNASSIGNED) & layout.known
        return waiting & ~layout.touching(waiting, (parts != part) & (parts != UNASSIGNED))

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
    return float(((held == 0) @ MISSING_CLASS_COST).sum() - SHARES @ np.log(held + 1).mean(axis=1))


def _only_dates_differ(frame_index: FrameIndex, named: Mask) -> bool:
    """Whether --test names whole days, and so asks about a new date, not about new ground."""
    days = np.array(frame_index.days)
    return set(days[named]).isdisjoint(days[~named])


def _buffer(layout: Layout, parts: Indices) -> dict[int, str]:
    """Where two parts touch, take the frames of the less held out one away."""
    before = parts.copy()
    for part in (VAL, TRAIN):
        parts[layout.touching(parts == part, parts > part)] = UNASSIGNED
    return dict.fromkeys(np.flatnonzero(parts != before).tolist(), BUFFER)


def _copies(
    frame_index: FrameIndex, duplicate_keys: Sequence[str], groups: Sequence[str], rank: Indices
) -> dict[int, str]:
    """A picture that lies in two groups could be on two sides, so only one group keeps it."""
    firsts, reasons = dict[str, int](), {}
    for index in np.argsort(-rank, kind="stable").tolist():
        first = firsts.setdefault(duplicate_keys[index], index)
        if groups[first] != groups[index]:
            reasons[index] = f"the same picture as {frame_index.names[first]}"
    return reasons


def _require_classes(
    frame_index: FrameIndex, parts: Indices, grouping: Grouping, request: SplitRequest
) -> None:
    if grouping.groups:
        holding = {
            group for group, own in zip(grouping.groups, frame_index.anomalous, strict=True) if own
        }
        cause = (
            f"they lie in {len(holding)} of {len(set(grouping.groups))} groups. "
            "Label more flights, or use --group-by auto."
        )
    elif grouping.method == "ground":
        cause = (
            "the frames overlap too much to be cut apart. Label a larger area or more flights, "
            "or accept the overlap with --group-by folder or sequence."
        )
    else:
        cause = "they lie too close together to be cut apart. Label more frames."
    for part in (TRAIN, VAL):
        if not frame_index.anomalous[parts == part].any():
            raise _Unfit(
                f"No anomalous frame is left for {PARTS[part]}: there are "
                f"{frame_index.anomalous.sum():,}, and {cause}"
            )
    if not (parts == TEST).any():
        raise _Unfit("No frame is left for test. Label more frames or flights.")
    if frame_index.anomalous[parts == TRAIN].all() and not request.by_token:
        raise _Unfit("No normal frame is left for train. Label normal frames in more flights.")


def _shares(named: bool) -> Floats:
    shares = np.multiply(SHARES, (1, 1, not named))
    return shares / shares.sum()


def _held(parts: Indices, weights: Floats) -> Floats:
    return np.array([weights[parts == part].sum(axis=0) for part in (TRAIN, VAL, TEST)])
