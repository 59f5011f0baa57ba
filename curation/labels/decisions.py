"""decisions.csv: people's work, and the one file that cannot be made again."""

import getpass
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold, lock
from cropscout.curation.common.tables import Table, read_table, write_table
from cropscout.curation.labels.frame_names import REPLACED, FrameNames

COLUMNS = ("file_name", "decision", "label", "note", "recheck", "by", "when", "frame_id")
_NAMING = re.compile(r"renaming[\s_-]([0-9]{1,6})", re.IGNORECASE)
CHOICES = {"decision": ("keep", "drop"), "label": ("normal", "anomalous")}


@dataclass(frozen=True)
class Decision:
    """`recheck` says what has changed since the decision was made; a person empties it."""

    file_name: str
    decision: str = ""
    label: str = ""
    note: str = ""
    recheck: str = ""
    by: str = ""
    when: str = ""
    frame_id: int | None = None
    others: dict[str, str] = field(default_factory=dict)  # columns that people have added

    @property
    def keeps(self) -> bool:
        return self.decision == "keep" and not self.recheck

    @property
    def words(self) -> str:
        return " ".join([self.decision, self.label, self.note]).strip()

    def anomalous(self, frame: Frame) -> bool | None:
        """The frame's class. An override that awaits a recheck cannot overrule a newer label."""
        if not self.label:
            return frame.anomalous
        override = self.label == "anomalous"
        return None if self.recheck and override != frame.anomalous else override


class Decisions:
    """The rows of the file, each under the name that its frame has today.

    `outdated` says that the file has the names from before an import renamed frames.
    """

    def __init__(
        self, rows: Iterable[Decision] = (), names: FrameNames | None = None, outdated: bool = False
    ) -> None:
        self.names, self.outdated = names or FrameNames(), outdated
        self._rows = {self.names.key(row.file_name): row for row in rows}

    def __iter__(self) -> Iterator[Decision]:
        return iter(list(self._rows.values()))

    def __getitem__(self, file_name: str) -> Decision:
        row = self._rows.get(self.names.key(file_name))
        return row or Decision(file_name)

    def set(self, file_name: str, **cells: str) -> None:
        row = replace(self[file_name], frame_id=self.names.id_of(file_name), **cells)  # type: ignore[arg-type]
        self._rows[self.names.key(file_name)] = row

    def decide(self, file_name: str, **cells: str) -> None:
        """As `set`, for a choice that this user has just made.

        The App does not show a row that awaits a recheck, so this confirms none of it.
        """
        unseen = dict.fromkeys(CHOICES, "") if self[file_name].recheck else {}
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        self.set(file_name, **unseen | cells, recheck="", by=_user(), when=now)

    def unmatched(self, other_files: Iterable[str]) -> list[str]:
        """The rows that decide something, but about no frame that is there, nor these files."""
        known = set(map(self.names.key, other_files))
        return [
            row.file_name
            for key, row in self._rows.items()
            if (row.decision or row.label)
            and row.frame_id not in self.names.present
            and key not in known
        ]

    def under(self, names: FrameNames) -> "Decisions":
        """The same, after an import. A row that waited for its frame may have found it."""
        rows = [_about(row, row.frame_id, names) for row in self if row.frame_id]
        taken = {names.key(row.file_name) for row in rows}
        for row in (row for row in self if not row.frame_id):
            while names.key(row.file_name) in taken:
                row = replace(row, file_name=row.file_name + REPLACED)
            rows.append(_about(row, names.id_of(row.file_name), names))
        return Decisions(rows, names)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def read_decisions(path: Path, names: FrameNames | None = None) -> Decisions:
    """A row that cannot be read stops the command, so nobody's decision is ever passed over."""
    names = names or FrameNames()
    if not path.exists() or not path.stat().st_size:
        return Decisions((), names)
    table = read_table(path, COLUMNS, required=COLUMNS[:2])
    _require_known_columns(path, table)
    typed = {line: _row(f"{path}, line {line}", cells) for line, cells in table.rows.items()}
    # A spreadsheet may have been open during an import, and have saved the earlier names.
    marks = [int(match[1]) for match in map(_NAMING.fullmatch, table.columns) if match]
    naming = (
        min(max(marks), names.naming)
        if marks
        else names.naming_of(
            [(row.file_name, row.frame_id, row.words) for row in typed.values()],
            0 if "frame_id" in table.columns else names.naming,
        )
    )
    rows: dict[str, tuple[int, Decision]] = {}
    for line, row in typed.items():
        # Where a row was copied and its name changed, the id is not meant.
        by_id = row.frame_id and names.was_called(row.frame_id, row.file_name)
        row = _about(row, row.frame_id if by_id else names.id_of(row.file_name, naming), names)
        first_line, first = rows.setdefault(names.key(row.file_name), (line, row))
        if replace(first, file_name=row.file_name) != row:
            raise UserError(
                f"{path}, lines {first_line} and {line} differ about {row.file_name}. Keep one row."
            )
    outdated = naming < names.naming and bool(rows)
    return Decisions((row for _, row in rows.values()), names, outdated)


def _row(place: str, cells: dict[str, str]) -> Decision:
    for column, choices in CHOICES.items():
        if fold(cells[column]) not in ("", *choices):
            raise UserError(
                f'{place}: {column} is "{cells[column]}". '
                f"Write {' or '.join(choices)}, or leave it empty."
            )
        cells[column] = fold(cells[column])
    if not cells["file_name"]:
        raise UserError(f"{place}: file_name is empty.")
    id = re.sub(r"[.,]0+$|\D", "", cells.pop("frame_id"))[:18]  # a spreadsheet may format it
    own = {column: cells.pop(column) for column in COLUMNS[:-1]}
    others = {column: cell for column, cell in cells.items() if not _NAMING.fullmatch(column)}
    return Decision(**own, frame_id=int(id) if id else None, others=others)


def _about(row: Decision, id: int | None, names: FrameNames) -> Decision:
    return replace(row, frame_id=id, file_name=names.by_id.get(id or 0, row.file_name))


def _require_known_columns(path: Path, table: Table) -> None:
    """Under another heading, people's classes would be kept and never used."""
    for column in () if "label" in table.columns else table.columns:
        cells = {fold(row[column]) for row in table.rows.values()} - {""}
        if column not in COLUMNS and cells.intersection(CHOICES["label"]):
            raise UserError(
                f'{path} has classes under "{column}", and no column named "label". Rename that '
                'column to "label", or add an empty one if those are only notes.'
            )


@contextmanager
def editing(path: Path, names: FrameNames | None = None) -> Iterator[Decisions]:
    """Read the file afresh under its lock, and write it back only if something has changed."""
    with lock(path):
        decisions = read_decisions(path, names)
        before = list(decisions)
        yield decisions
        if list(decisions) != before or not path.exists():
            write_decisions(path, decisions)


def write_decisions(path: Path, decisions: Decisions) -> None:
    others = list(dict.fromkeys(column for row in decisions for column in row.others))
    # An empty column, whose heading a spreadsheet keeps.
    others += [f"renaming_{decisions.names.naming}"] * bool(decisions.names.naming)
    cells = (
        [*(getattr(row, name) for name in COLUMNS), *map(row.others.get, others)]
        for row in decisions
    )
    write_table(path, [*COLUMNS, *others], cells)
