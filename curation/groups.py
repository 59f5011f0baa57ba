"""Groups of frames that may show the same ground, and so must stay on one side of a split."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from curation.errors import UserError
from curation.files import fold, natural_order

METHODS = ("auto", "folder", "sequence")
MIN_GROUPS = 3
STRETCHES = 10
_SORTING_FOLDERS = frozenset(
    {"good", "bad", "positive", "negative", "train", "val", "valid", "validation", "test"}
)


@dataclass(frozen=True)
class Grouping:
    """`groups` is by file name. `sequences` are the flights that were cut, each in order."""

    method: str
    groups: dict[str, str]
    sequences: list[list[str]] = field(default_factory=list)


def group_frames(names: Sequence[str], how: str, class_names: frozenset[str]) -> Grouping:
    """Whole flights where there are enough; else stretches of neighbouring file names.

    Folders named for a class or a part are not flights: a flight is spread over them.
    """
    if how not in METHODS:
        raise UserError(f'--group-by "{how}" is not known. Use {", ".join(METHODS)}.')
    skipped = class_names | _SORTING_FOLDERS
    folders = {
        name: [part for part in name.split("/")[:-1] if fold(part) not in skipped] for name in names
    }
    # The shallowest level that will do, since flight/100MEDIA and flight/101MEDIA are one flight.
    for depth in range(max(map(len, folders.values())) + 1):
        flights = {name: "/".join(parts[:depth]) or "." for name, parts in folders.items()}
        if how != "sequence" and len(set(flights.values())) >= MIN_GROUPS:
            return Grouping("folder", flights)
    if how == "folder":
        raise UserError(
            f"--group-by folder needs {MIN_GROUPS} folders of frames, for train, val and test; "
            f"there are {len(set(flights.values()))}. Add flights, or use --group-by sequence."
        )
    return _stretches(flights)


def _stretches(flights: dict[str, str]) -> Grouping:
    members = defaultdict(list)
    for name in sorted(flights, key=lambda name: natural_order(name.rpartition("/")[2])):
        members[flights[name]].append(name)
    groups = {}
    for flight, names in members.items():
        count = max(1, min(round(STRETCHES * len(names) / len(flights)), len(names) // 4))
        for index, name in enumerate(names):
            stretch = f"stretch-{math.floor(index * count / len(names)) + 1}"
            groups[name] = stretch if flight == "." else f"{flight}/{stretch}"
    return Grouping("sequence", groups, list(members.values()))
