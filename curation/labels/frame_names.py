"""Which frame a name stands for: today, or in a file that was opened before a renaming."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from cropscout.curation.coco import Coco, CocoFrames
from cropscout.curation.common.files import fold

REPLACED = " (replaced)"


class FrameNames:
    """A `naming` is the number of imports so far that changed a name's meaning.

    A frame that has left keeps its name, with a suffix if another has taken it.
    """

    def __init__(self, coco: Coco | CocoFrames | None = None) -> None:
        coco = coco or CocoFrames()
        frames, self.renamings = coco.images + coco.removed, coco.renamings
        names = distinct_names(frame.file_name for frame in frames)
        self.by_id = {frame.id: name for frame, name in zip(frames, names, strict=True)}
        self.present = {frame.id for frame in coco.images}
        self.naming = len(self.renamings)
        self._clashes = {name for name, count in Counter(map(fold, names)).items() if count > 1}
        self._ids = [self._keyed(each.ids) for each in self.renamings]
        self._ids.append(self._keyed({name: id for id, name in self.by_id.items()}))

    def key(self, file_name: str) -> str:
        """As people type it. Capitals count only where two frames differ in nothing else."""
        path = file_name.replace("\\", "/").removeprefix("./")
        return path if fold(path) in self._clashes else fold(path).removeprefix("./")

    def id_of(self, file_name: str, naming: int = -1) -> int | None:
        key = self.key(file_name)
        return next((ids[key] for ids in self._ids[naming:] if key in ids), None)

    def was_called(self, id: int, file_name: str) -> bool:
        key = self.key(file_name)
        return any(ids.get(key) == id for ids in self._ids)

    def naming_of(self, rows: Sequence[tuple[str, int | None, str]], otherwise: int) -> int:
        """Under which naming these rows of name, frame id and decision were written.

        It is the one under which most are about the frames that they are known to be about.
        """
        known = {
            (renaming.ids[name], words)
            for renaming in self.renamings
            for name, words in renaming.decided.items()
        }

        def fitting(naming: int) -> int:
            meant = ((self.id_of(name, naming), id, words) for name, id, words in rows)
            return sum(own == id if id else (own, words) in known for own, id, words in meant)

        return max([otherwise, *range(self.naming, -1, -1)], key=fitting)

    def changed_in(self, later: "FrameNames") -> dict[str, int]:
        """The names that their frames no longer have."""
        return {name: id for id, name in self.by_id.items() if later.by_id.get(id) != name}

    def _keyed(self, ids: Mapping[str, int]) -> dict[str, int]:
        return {self.key(name): id for name, id in ids.items()}


def distinct_names(names: Iterable[str]) -> list[str]:
    """The first of several keeps the name."""
    found: dict[str, None] = {}
    for name in names:
        while name in found:
            name += REPLACED
        found[name] = None
    return list(found)
