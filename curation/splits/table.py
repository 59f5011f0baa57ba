"""split.csv: where each frame went."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cropscout.curation.common.tables import read_table, write_table

PARTS = ("train", "val", "test")
SHARES = (0.7, 0.15, 0.15)
# What the figures on test are figures for.
QUESTIONS = {
    "field": "a new field: training saw none of its ground",
    "ground": "new ground in fields that training saw in part; not yet a new date",
    "date": "a new date over ground that training saw; not a new field",
    "seen": "neither a new field nor a new date: training saw the same ground, on the same day"
    " for all that the frames say",
    "day": "a new date. Whether also a new field is not known without positions",
    "flight": "a new flight. Over one field that is a new date, and not a new field",
    "part": "another part of flights that training saw: neither a new date nor a new field",
}


class SplitRow(NamedTuple):
    file_name: str
    anomalous: bool | None
    group: str
    split: str
    copies: int
    reason: str


def groups_file(group_by: str) -> Path | None:
    """The user's own table of groups, if `--group-by` names one."""
    return Path(group_by).expanduser() if group_by.lower().endswith((".csv", ".tsv")) else None


def write_split_rows(path: Path, rows: Iterable[SplitRow]) -> None:
    write_table(path, SplitRow._fields, rows)


def read_split_rows(path: Path) -> list[SplitRow]:
    return [
        SplitRow(
            row["file_name"],
            {"true": True, "false": False}.get(row["anomalous"]),
            row["group"],
            row["split"],
            int(row["copies"]),
            row["reason"],
        )
        for row in read_table(path, SplitRow._fields).rows.values()
    ]
