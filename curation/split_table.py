"""split.csv: where each frame went."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from curation.tables import read_table, write_table

PARTS = ("train", "val", "test")


class Place(NamedTuple):
    file_name: str
    anomalous: bool | None
    group: str
    split: str
    copies: int
    reason: str


def write_places(path: Path, places: Iterable[Place]) -> None:
    write_table(path, Place._fields, places)


def read_places(path: Path) -> list[Place]:
    return [
        Place(
            row["file_name"],
            {"true": True, "false": False}.get(row["anomalous"]),
            row["group"],
            row["split"],
            int(row["copies"]),
            row["reason"],
        )
        for row in read_table(path, Place._fields).rows.values()
    ]
