"""Groups that the user gives: by a regular expression or a table, and the test set by a glob."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import translate
from pathlib import Path

import numpy as np

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import fold
from cropscout.curation.common.groups import Mask
from cropscout.curation.common.tables import read_table

COLUMNS = ("file_name", "group")


def pattern_groups(pattern: str, names: Sequence[str], known: Sequence[str]) -> list[str]:
    """What the pattern's brackets capture in each path, or else all that it matches."""
    choices = f"Use {', '.join(known)}, a CSV file, or a regular expression."
    try:
        matches = list(map(re.compile(pattern).search, names))
    except re.error as error:
        raise UserError(f'--group-by "{pattern}" cannot be read: {error}. {choices}') from error
    if not any(matches):
        raise UserError(f'--group-by "{pattern}" matches no path, such as {names[0]}. {choices}')
    groups = [
        ("/".join(filter(None, each.groups())) or each[0]) if each else "" for each in matches
    ]
    return _complete(groups, names, f'--group-by "{pattern}"')


def table_groups(path: Path, names: Sequence[str]) -> list[str]:
    """A row names a frame by its path or by a file name of its own, or a folder of frames."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. It needs the columns {' and '.join(COLUMNS)}.")
    listed, spellings = dict[str, str](), dict[str, str]()
    for line, row in read_table(path, COLUMNS, required=COLUMNS).rows.items():
        if not row["file_name"]:
            raise UserError(f"{path}, line {line}: file_name is empty.")
        group = spellings.setdefault(fold(row["group"]), row["group"])
        if group and listed.setdefault(_as_path(row["file_name"]), group) != group:
            raise UserError(f"{path}, line {line}: {row['file_name']} is in another group already.")
    repeats = Counter(_as_path(name).rpartition("/")[2] for name in names)

    def spellings_of(name: str) -> Iterator[str]:
        folder, _, file = name.rpartition("/")
        yield name
        if repeats[file] == 1:
            yield file
        while folder:
            yield folder
            folder = folder.rpartition("/")[0]

    groups = [
        next(filter(None, map(listed.get, spellings_of(_as_path(each)))), "") for each in names
    ]
    return _complete(groups, names, str(path))


def matching(
    globs: Sequence[str], names: Sequence[str], groups: Sequence[str], *, required: bool
) -> Mask:
    """The frames whose path or group a glob matches, or that lie in a folder that it matches."""
    found = np.zeros(len(names), bool)
    for glob in globs:
        text = _as_path(glob)
        pattern = re.compile(f"{re.escape(text)}(/|$)|{translate(text)}|{translate(f'{text}/*')}")
        own = [
            bool(pattern.match(fold(name)) or pattern.match(fold(group)))
            for name, group in zip(names, groups, strict=True)
        ]
        if required and not any(own):
            known = ", ".join(sorted(set(groups) - {""})[:20])
            hint = f"The groups are: {known}" if known else f"A path looks like {names[0]}"
            raise UserError(f'--test "{glob}" matches no frame or group. {hint}.')
        found |= own
    return found


def _as_path(text: str) -> str:
    return fold(text).replace("\\", "/").removeprefix("./").rstrip("/")


def _complete(groups: list[str], names: Sequence[str], source: str) -> list[str]:
    """A frame of no group could be any frame's neighbour."""
    if missing := [name for name, group in zip(names, groups, strict=True) if not group]:
        raise UserError(
            f"{source} gives no group to {len(missing):,} of {len(names):,} frames, such as "
            f"{missing[0]}. Give each frame one, or drop it in decisions.csv."
        )
    return groups
