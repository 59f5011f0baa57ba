"""Which label file belongs to which image. Only names are compared; no path is ever followed."""

import difflib
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from cropscout.curation.common.files import fold


@dataclass
class Pairs:
    """Keyed by label file. `rules` has only the pairs that the first rule did not settle."""

    images: dict[str, str] = field(default_factory=dict)
    rules: dict[str, str] = field(default_factory=dict)
    refused: dict[str, tuple[str, str]] = field(default_factory=dict)  # problem and detail
    contested: dict[str, str] = field(default_factory=dict)  # image: a label that may be its own


def stem(name: str) -> str:
    """A relative path without its ending, in the form that is compared."""
    return fold(posixpath.splitext(name)[0])


def index_by(key: Callable[[str], str], names: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in names:
        found[key(name)].append(name)
    return dict(found)


def second_views(names: Iterable[str], partners: Iterable[str]) -> dict[str, list[str]]:
    """Each frame's possible partners: the same relative path, whatever the ending."""
    by_stem = index_by(stem, partners)
    found = {name: by_stem.get(stem(name), []) for name in names}
    return {name: [name] if name in same else same for name, same in found.items()}


def pair(image_paths: Mapping[str, str], images: Collection[str], *, by_stem: bool = True) -> Pairs:
    """Pair label files, given as {name: imagePath}: by stem, then by path, then by unique name."""
    stems, paths = index_by(stem, images), index_by(fold, images)
    names = index_by(lambda name: stem(posixpath.basename(name)), images)
    image_folders = {posixpath.dirname(name) for name in images}
    uses = Counter(name for folder in image_folders for name in _folder_names(f"{folder}/"))
    telling = {name for name, count in uses.items() if count < len(image_folders)}
    stated = {label: path.replace("\\", "/") for label, path in image_paths.items()}

    def same_stem(label: str) -> list[str]:
        found = stems.get(stem(label), [])
        named = posixpath.basename(stated[label])
        for same in (str, fold):
            if exact := [each for each in found if same(posixpath.basename(each)) == same(named)]:
                return exact
        return found

    def resolved(label: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(label), stated[label]))

    def stated_path(label: str) -> list[str]:
        found = paths.get(fold(path := resolved(label)), [])
        return [path] if path in found else found

    def unique_name(label: str) -> list[str]:
        # Where images are, a label has lost its own: another flight's DJI_0018 is not it.
        hints = [label, resolved(label)] if by_stem else [resolved(label)]
        if any(posixpath.dirname(hint) in image_folders for hint in hints):
            return []
        for hint in hints:
            found = names.get(stem(posixpath.basename(hint)), [])
            if by_stem or not re.match(
                r"\.\./|/|\w:", hint
            ):  # a record's path that leaves the folder
                found = [each for each in found if posixpath.dirname(each) not in self_labelled]
            # A label under a flight's name is for that flight's images or for none.
            flights = _folder_names(hints[0]) & telling
            if found := [image for image in found if flights <= _folder_names(image)]:
                return _sharing_most_folders(found, hints)
        return []

    pairs, owners, self_labelled = Pairs(), dict[str, str](), set[str]()
    usual = [("", same_stem), ("its imagePath", stated_path)] if by_stem else [("", stated_path)]
    for rule, find in (*usual, ("its name", unique_name)):
        claims = defaultdict(list)
        for label in stated:
            if label in pairs.images or label in pairs.refused:
                continue
            if len(found := find(label)) == 1:
                claims[found[0]].append(label)
            elif found:
                pairs.refused[label] = "ambiguous_pair", f"could be for {_some(found)}"
                pairs.contested |= dict.fromkeys(found, label)
        for image, labels in claims.items():
            closest = _sharing_most_folders(labels, [image])
            if image not in owners and len(closest) == 1:
                pairs.images[closest[0]], owners[image] = image, closest[0]
                if rule:
                    pairs.rules[closest[0]] = rule
                else:
                    self_labelled.add(posixpath.dirname(image))
            for label in labels:
                if image not in owners:
                    pairs.refused[label] = "ambiguous_pair", f"{image} could have {_some(labels)}"
                    pairs.contested[image] = label
                elif owners[image] != label:
                    pairs.refused[label] = "duplicate_label", f"{image} already has {owners[image]}"
    return pairs


class Suggester:
    """Names an orphan's likely partner among the orphans of the other kind."""

    def __init__(self, orphans: Collection[str]) -> None:
        self._by_name = index_by(_loose_name, orphans)
        self._by_place = index_by(_place, orphans)

    def partner(self, name: str) -> str | None:
        own = _loose_name(name)
        likely = _sharing_most_folders(self._by_name.get(own, []), [name])
        if not likely:
            near = {_loose_name(each): each for each in self._by_place.get(_place(name), [])[:50]}
            likely = [near[match] for match in difflib.get_close_matches(own, near, 1, 0.7)]
        return likely[0] if len(likely) == 1 else None


def _loose_name(name: str) -> str:
    """Without what copying and renaming add: `a (1)`, `a - Copy`, `a.jpg.json`, leading zeros."""
    bare = stem(posixpath.basename(name))
    bare = re.sub(r"(\.(jpe?g|png|tiff?)|\s*\(\d+\)|[\s_-]+copy( \d+)?)+$", "", bare)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<!\d)0+(?=\d)", "", bare)))


def _place(name: str) -> str:
    """A folder and the numbers in a name. Neighbours differ by a digit, which is no near miss."""
    return "/".join([posixpath.dirname(name), *re.findall(r"\d+", _loose_name(name))])


def _sharing_most_folders(names: list[str], hints: list[str]) -> list[str]:
    """The paths that have most folder names in common with the hints."""
    if len(names) < 2:
        return names
    mentioned = {folder for hint in hints for folder in _folder_names(hint)}
    shared = [len(mentioned & _folder_names(name)) for name in names]
    most = max(shared)
    return [name for name, count in zip(names, shared, strict=True) if count == most]


def _folder_names(path: str) -> set[str]:
    return set(fold(path).split("/")[:-1])


def _some(names: list[str]) -> str:
    return " or ".join(names[:3]) + (f" or {len(names) - 3} more" if len(names) > 3 else "")
