"""What folders and file names say about which frames belong together."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.files import fold, natural_order

MIN_GROUPS = 3
MIN_SERIES = 8  # frames, on average
# One flight is spread over folders like these, and over those that are named for a class.
_SORTING_WORDS = frozenset(
    {"good", "bad", "positive", "negative", "train", "val", "valid", "validation", "test"}
    | {"rgb", "nir", "ndvi", "ndre", "thermal", "multispectral", "images", "imgs", "jpegimages"}
)
_CARD_FOLDER = re.compile(r"dcim|[1-9][0-9]{2}(media|gopro|fplan|msdcf|canon|_?pana|nikon|eos\w*)")
DRAFT_PREFIX = re.compile(r"^margin[0-9]{4}_")  # sorts drafts by uncertainty, and not by place
_NUMBER = re.compile(r"([0-9]+)")
_GRID_PLACE = re.compile(r"(.*?)([0-9]{1,6})(?:[-_ ,x]|[-_ ]?(?:col|row|[crxy])_?)([0-9]{1,6})")
_TILE_WORDS = re.compile(r"tile|patch|chip|ortho|mosaic")


def unsorted_paths(
    names: Sequence[str], anomalous: Sequence[bool], class_names: Collection[str]
) -> list[tuple[str, ...]]:
    """Each frame's path, without the folders that only sort a flight's frames."""
    skipped = _SORTING_WORDS | {*class_names} | {f"{name}s" for name in class_names}
    skipped |= {f"no{joint}{name}" for name in skipped for joint in ("", " ", "_", "-")}
    paths = [name.split("/") for name in names]
    kept = [
        (*(part for part in path[:-1] if fold(part) not in skipped), DRAFT_PREFIX.sub("", path[-1]))
        for path in paths
    ]

    siblings = defaultdict(list)
    for index, path in enumerate(kept):
        if len(path) > 1:
            siblings[path[:-2]].append(index)
    for parent, members in siblings.items():
        if _sorted_by_class(
            [(kept[index][-1], kept[index][-2], anomalous[index]) for index in members]
        ):
            for index in members:
                kept[index] = (*parent, kept[index][-1])
    return kept


def _sorted_by_class(files: list[tuple[str, str, bool]]) -> bool:
    """Whether these (file, folder, class) are one flight, in class folders of any name."""
    tally = Counter((folder, anomalous) for _, folder, anomalous in files)
    folders = {folder for folder, _ in tally}
    strays = sum(min(tally[folder, True], tally[folder, False]) for folder in folders)
    if strays > 0.05 * len(files) or len({anomalous for _, anomalous in tally}) < 2:
        return False
    order = sorted(files, key=lambda each: natural_order(each[0]))
    switches = sum(a[1] != b[1] for a, b in itertools.pairwise(order))
    return switches > 2 * len(folders) and len({name for name, _, _ in files}) == len(files)


def folder_flights(paths: Sequence[tuple[str, ...]], *, cards: bool = False) -> list[str]:
    """The shallowest level of folders that gives enough groups, or else the deepest.

    A camera starts a new card folder in mid-flight, so those count only with `cards`.
    """
    own = {
        folders: [each for each in folders if cards or not _CARD_FOLDER.fullmatch(fold(each))]
        for folders in {path[:-1] for path in paths}
    }
    for depth in range(max(map(len, own.values())) + 1):
        flights = {folders: "/".join(parts[:depth]) or "." for folders, parts in own.items()}
        if len(set(flights.values()) - {"."}) >= MIN_GROUPS:
            break
    return [flights[path[:-1]] for path in paths]


def name_series(stems: Sequence[str], class_names: Collection[str]) -> list[str]:
    """What the names of one folder hold besides their counter, such as the video they are from.

    All are empty where that does not make a few long series.
    """
    pieces = [_NUMBER.split(stem) for stem in stems]  # text, number, text, ...
    values = defaultdict(set)
    for own in pieces:
        for place in range(1, len(own), 2):
            values[len(own), place].add(own[place])
    counters: dict[int, int] = {}
    for length, place in sorted(values, key=lambda key: (len(values[key]), key)):
        counters[length] = place

    def series_of(own: list[str]) -> str:
        counter = counters.get(len(own), 0)
        words = re.split(r"[-_ .]+", "".join(own[:counter]))
        # Letters or a single digit after the counter name a band of the same shot.
        words += [number for number in own[counter + 2 :: 2] if len(number) > 2]
        return "_".join(word for word in words if word and fold(word) not in skipped)

    skipped = _SORTING_WORDS | {*class_names}
    series = [series_of(own) for own in pieces]
    count = len(set(series))
    return series if 1 < count <= len(stems) / max(MIN_SERIES, count) else [""] * len(stems)


def grid_places(stems: Sequence[str]) -> NDArray[np.int64] | None:
    """The two numbers of names like `tile_4_17`, where one folder's names fill a grid."""
    if not all(matches := [_GRID_PLACE.fullmatch(fold(stem)) for stem in stems]):
        return None
    prefixes = {match[1] for match in matches if match}
    places = np.array([(int(match[2]), int(match[3])) for match in matches if match])
    axes = [np.unique(axis) for axis in places.T]
    if len(prefixes) > 1 or min(map(len, axes)) < 3:
        return None
    if _TILE_WORDS.search(prefixes.pop()):
        return places
    # Without such a word, a few long rows are more likely flights and frames, or shots and bands.
    rows, columns = (np.ptp(axis) / np.median(np.diff(axis)) + 1 for axis in axes)
    squarish = max(rows, columns) <= 5 * min(rows, columns)
    return places if squarish and len(places) >= rows * columns / 2 else None
