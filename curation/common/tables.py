"""CSV files that survive a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold, replacing

if TYPE_CHECKING:
    import pandas as pd  # half a second to load, which `status` and the import do not spend

MAX_MEGABYTES = 200
# A spreadsheet runs such a cell as a formula, unless an apostrophe leads it. That also keeps
# the leading space of a file name.
_FORMULA = re.compile(r"'*[=+\-@\s]")


@dataclass(frozen=True)
class Table:
    """`rows` are keyed by line number. Columns keep the spelling of the file, except `known`."""

    columns: list[str]
    rows: dict[int, dict[str, str]]


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in rows)


def write_data_frame(path: Path, table: "pd.DataFrame") -> None:
    cells = table.astype(object).where(table.notna(), None)
    write_table(path, list(table.columns), cells.itertuples(index=False))


def read_table(path: Path, known: Sequence[str], required: Sequence[str] = ()) -> Table:
    """Read every cell as text. The header is the first line that names the first known column."""
    if path.stat().st_size > MAX_MEGABYTES * 1e6:
        raise UserError(f"{path} is over the limit of {MAX_MEGABYTES} MB for a table.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f'{path}, line {line}: not UTF-8. Save it as "CSV UTF-8".') from error
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter = _find_header(path, lines, known[0])
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        numbered = [(start + reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UserError(
            f"{path}, line {start + reader.line_num}: {error}. Check the quotation marks."
        ) from error

    columns = [_column(name) if _column(name) in known else _text(name) for name in header]
    named = [name for name in columns if name]
    for name in [*required, *named]:
        if named.count(name) != 1:
            raise UserError(f'{path}, line {start + 1}: expected one column named "{name}".')
    rows = {}
    for line, cells in numbered:
        for index, cell in enumerate(cells):
            if cell.strip() and not "".join(columns[index : index + 1]):
                raise UserError(
                    f'{path}, line {line}: "{cell}" is under no column name. '
                    f'Put quotation marks around text that holds "{delimiter}".'
                )
        row = dict(zip(columns, map(_text, cells), strict=False))
        rows[line] = {name: row.get(name, "") for name in [*known, *named]}
    return Table(named, rows)


def _find_header(path: Path, lines: list[str], key: str) -> tuple[int, str]:
    for index, line in enumerate(lines[:20]):
        for delimiter in ",;\t|":
            if key in (_column(cell.strip().strip('"')) for cell in line.split(delimiter)):
                return index, delimiter
    raise UserError(f'{path}, line 1: expected a header row with a column named "{key}".')


def _column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", fold(name))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell.strip()
