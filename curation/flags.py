"""Flags, which ask a person to look at a frame, and what follows until someone has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from curation.coco import Frame
from curation.decisions import Decision, Decisions
from curation.tables import read_table, write_table

# Until someone keeps it, a frame with one of these cannot be used. Any other may be the anomaly.
BLOCKING = ("corrupt", "size_mismatch")


class Flag(NamedTuple):
    file_name: str
    flag: str
    detail: str


def label_flags(frames: Sequence[Frame], decisions: Decisions) -> Iterable[Flag]:
    """The flags that need no pixels."""
    for frame in frames:
        name = frame.file_name
        if frame.stated_size:
            detail = "labelled at {}x{}, but the image is {}x{}; check where the shapes lie"
            yield Flag(name, "size_mismatch", detail.format(*frame.stated_size, *frame.size_wh))
        if frame.anomalous is None:
            tied = True in frame.votes.values()
            yield Flag(name, "tied_votes" if tied else "undecided", frame.undecided_because)
        if recheck := decisions[name].recheck:
            yield Flag(name, "recheck", recheck)


def is_open(flag: Flag, decision: Decision) -> bool:
    """Whether the flag still waits for a person. Keep does not give a frame a class."""
    if decision.recheck:
        return True
    if flag.flag in ("tied_votes", "undecided"):
        return not decision.label and decision.decision != "drop"
    if flag.flag in BLOCKING:
        return not decision.decision
    return not decision.decision and not decision.label


def exclusion(frame: Frame, flags: Sequence[Flag], decision: Decision) -> str:
    """Why the frame must stay out of the split, or nothing."""
    if decision.decision == "drop":
        return "dropped"
    for flag in flags:
        if flag.flag in BLOCKING and not decision.keeps:
            return f"{flag.flag}: {flag.detail}"
    if decision.anomalous(frame) is None:
        return f"undecided: {decision.recheck or frame.undecided_because}"
    return ""


def by_frame(flags: Iterable[Flag]) -> defaultdict[str, list[Flag]]:
    found = defaultdict(list)
    for flag in flags:
        found[flag.file_name].append(flag)
    return found


def write_flags(path: Path, flags: Iterable[Flag]) -> None:
    write_table(path, Flag._fields, flags)


def read_flags(path: Path) -> list[Flag]:
    rows = read_table(path, Flag._fields).rows.values()
    return [Flag(*(row[name] for name in Flag._fields)) for row in rows]
