"""The import log, which accounts for every image and label file."""

from pathlib import Path
from typing import NamedTuple

from cropscout.curation.common.files import natural_order
from cropscout.curation.common.tables import read_table, write_table
from cropscout.curation.labels.decisions import Decisions

SKIPPED = "skipped"


class Entry(NamedTuple):
    """`action` is `skipped` where the whole file stayed out of the data set."""

    path: str
    problem: str
    detail: str
    action: str = SKIPPED


def write_log(path: Path, entries: list[Entry], decisions: Decisions) -> None:
    """A note in decisions.csv about a skipped file is shown beside it."""

    def explained(entry: Entry) -> Entry:
        note = decisions[entry.path].note if entry.action == SKIPPED else None
        return entry._replace(action=f"{SKIPPED}; explained: {note}") if note else entry

    ordered = sorted(entries, key=lambda entry: natural_order(entry.path))
    write_table(path, Entry._fields, map(explained, ordered))


def read_log(path: Path) -> list[Entry]:
    if not path.exists():
        return []
    rows = read_table(path, Entry._fields).rows.values()
    return [Entry(*(row[name] for name in Entry._fields)) for row in rows]
