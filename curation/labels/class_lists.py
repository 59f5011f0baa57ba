"""The names of class numbers and mask colours, from the files that labelling tools write."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import suffix

MAX_KILOBYTES = 1000
_COLOUR = re.compile(r"\(?(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\)?")

# Keyed by a number, or by a colour as #rrggbb.
ClassNames = dict[str, str]


def class_names(files: Sequence[Path], typed: Iterable[str]) -> ClassNames:
    """A tool may write its list into every folder, so the files must agree. Typed names win."""
    lists = {path: _read(path) for path in files}
    names = next(iter(lists.values()), {})
    for path in (path for path, own in lists.items() if own != names):
        raise UserError(
            f"{files[0]} and {path} list other classes. Name the right one with --classes."
        )
    return names | dict(map(_typed, typed))


def colour_key(red: int, green: int, blue: int) -> str:
    """A grey is its number, since some tools save numbers as RGB."""
    return str(red) if red == green == blue else f"#{red:02x}{green:02x}{blue:02x}"


def _key(text: str) -> str | None:
    if match := _COLOUR.fullmatch(text := text.strip().lower()):
        return colour_key(*map(int, match.groups()))
    if re.fullmatch("#[0-9a-f]{6}", text):
        return colour_key(*bytes.fromhex(text[1:]))
    return str(int(text)) if re.fullmatch("[0-9]{1,9}", text) else None


def _typed(text: str) -> tuple[str, str]:
    value, _, name = text.partition("=")
    if not (key := _key(value)) or not name.strip():
        raise UserError(f'--class "{text}" is not VALUE=NAME, as in 1=weed or "#ff0000=weed".')
    return key, name.strip()


def _read(path: Path) -> ClassNames:
    try:
        if path.stat().st_size > MAX_KILOBYTES * 1e3:
            raise ValueError(f"it is over the limit of {MAX_KILOBYTES:,} KB")
        text = path.read_text("utf-8-sig")
        names = _from_yaml(text) if suffix(path.name) in (".yaml", ".yml") else _from_lines(text)
        if not names:
            raise ValueError("it names no class")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8. Save it as that.") from error
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as a list of classes: {error}") from error
    return names


def _from_yaml(text: str) -> ClassNames:
    content = yaml.load(text, yaml.BaseLoader)  # which leaves "no" and "007" as text
    names = content.get("names") if isinstance(content, dict) else None
    pairs = list(
        names.items()
        if isinstance(names, dict)
        else enumerate(names)
        if isinstance(names, list)
        else []
    )
    if not all(_key(str(key)) and isinstance(name, str) and name for key, name in pairs):
        raise ValueError('its "names" are not a list, nor numbers with a name each')
    return {str(_key(str(key))): name.strip() for key, name in pairs}


def _from_lines(text: str) -> ClassNames:
    """A line's place is its number. CVAT's labelmap.txt has a colour instead, as `name:r,g,b::`."""
    lines, names = [each.strip() for each in text.rstrip().splitlines() if each[:1] != "#"], {}
    for number, line in enumerate(lines):
        if not line:
            raise ValueError("an empty line leaves the classes' numbers in doubt. Delete it")
        name, colour, *_ = (*line.split(":"), "")
        key = _key(colour) if _COLOUR.fullmatch(colour.strip()) else None
        names[key or str(number)] = name.strip() if key else line
    return names
