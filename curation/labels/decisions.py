"""decisions.csv: people's work, and the one file that cannot be made again."""

import getpass
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold, lock
from cropscout.curation.common.tables import read_table, write_table

COLUMNS = ("file_name", "decision", "label", "note", "recheck", "by", "when")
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
    others: dict[str, str] = field(default_factory=dict)  # columns that people have added

    @property
    def keeps(self) -> bool:
        return self.decision == "keep" and not self.recheck

    def anomalous(self, frame: Frame) -> bool | None:
        """The frame's class. An override that awaits a recheck cannot overrule a newer label."""
        if not self.label:
            return frame.anomalous
        override = self.label == "anomalous"
        return None if self.recheck and override != frame.anomalous else override


class Decisions:
    """The rows of the file, found by file name as people type it."""

    def __init__(self, rows: Iterable[Decision] = (), case_clashes: Collection[str] = ()) -> None:
        self._case_clashes = frozenset(case_clashes)
        self._rows = {self.key(row.file_name): row for row in rows}
        self._as_read = list(self)

    def differ_from(self, path: Path) -> bool:
        """Whether the file that they were read from must be written."""
        return list(self) != self._as_read or not path.exists()

    def key(self, file_name: str) -> str:
        """Capitals count only where two frames differ in nothing else."""
        path = file_name.replace("\\", "/").removeprefix("./")
        return path if fold(path) in self._case_clashes else fold(path).removeprefix("./")

    def __iter__(self) -> Iterator[Decision]:
        return iter(list(self._rows.values()))

    def __getitem__(self, file_name: str) -> Decision:
        return self._rows.get(self.key(file_name)) or Decision(file_name)

    def set(self, file_name: str, **cells: str) -> None:
        self._rows[self.key(file_name)] = replace(self[file_name], **cells)  # type: ignore[arg-type]

    def decide(self, file_name: str, **cells: str) -> None:
        """As `set`, for a choice that this user has just made."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        self.set(file_name, **cells, recheck="", by=_user(), when=now)

    def unmatched(self, file_names: Iterable[str]) -> list[str]:
        """The rows that decide something, but about none of these files."""
        known = set(map(self.key, file_names))
        return [
            row.file_name
            for name, row in self._rows.items()
            if name not in known and (row.decision or row.label)
        ]

    def rename(self, renamed: Mapping[str, str], gone: Iterable[str]) -> None:
        """Move rows with their frames. `gone` are the names of frames that have left.

        A row is set aside, never deleted, where a renamed frame takes a name that is not its own.
        """
        moves = {self.key(old): new for old, new in renamed.items()}
        displaced = set(map(self.key, gone)).intersection(map(self.key, renamed.values()))
        displaced |= {self.key(new) for old, new in moves.items() if old in self._rows}
        rows, self._rows = self._rows, {}
        for name, row in rows.items():
            new = moves.get(name, row.file_name)
            if name in displaced and name not in moves:
                while self.key(new) in rows or self.key(new) in self._rows:
                    new += " (replaced)"
            self._rows[self.key(new)] = replace(row, file_name=new)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def case_clashes_among(file_names: Iterable[str]) -> list[str]:
    """The folded names that stand for more than one of these files."""
    return [name for name, count in Counter(map(fold, set(file_names))).items() if count > 1]


def read_decisions(path: Path, case_clashes: Collection[str] = ()) -> Decisions:
    """A row that cannot be read stops the command, so nobody's decision is ever passed over."""
    empty = Decisions((), case_clashes)
    if not path.exists() or not path.stat().st_size:
        return empty
    rows: dict[str, tuple[int, Decision]] = {}
    for line, cells in read_table(path, COLUMNS, required=COLUMNS[:2]).rows.items():
        for column, choices in CHOICES.items():
            if fold(cells[column]) not in ("", *choices):
                raise UserError(
                    f'{path}, line {line}: {column} is "{cells[column]}". '
                    f"Write {' or '.join(choices)}, or leave it empty."
                )
            cells[column] = fold(cells[column])
        if not cells["file_name"]:
            raise UserError(f"{path}, line {line}: file_name is empty.")
        row = Decision(**{column: cells.pop(column) for column in COLUMNS}, others=cells)
        name = row.file_name
        first_line, first = rows.setdefault(empty.key(name), (line, row))
        if replace(first, file_name=name) != row:
            raise UserError(
                f"{path}, lines {first_line} and {line} differ about {name}. Keep one row."
            )
    return Decisions((row for _, row in rows.values()), case_clashes)


@contextmanager
def editing(path: Path, case_clashes: Collection[str] = ()) -> Iterator[Decisions]:
    """Read the file afresh under its lock, and write it back only if something has changed."""
    with lock(path):
        decisions = read_decisions(path, case_clashes)
        yield decisions
        if decisions.differ_from(path):
            write_decisions(path, decisions)


def write_decisions(path: Path, decisions: Decisions) -> None:
    others = list(dict.fromkeys(column for row in decisions for column in row.others))
    cells = (
        [*(getattr(row, name) for name in COLUMNS), *map(row.others.get, others)]
        for row in decisions
    )
    write_table(path, [*COLUMNS, *others], cells)
