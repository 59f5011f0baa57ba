"""The part that each frame has had since the last reshuffle, whatever its name is by now."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import read_json
from cropscout.curation.common.groups import Indices
from cropscout.curation.screening.duplicates import duplicate_sets
from cropscout.curation.splits.assign import UNASSIGNED
from cropscout.curation.splits.table import PARTS

HISTORY = "history.json"
History = dict[str, str]  # a frame's fingerprint and id, and its part


def read_history(folder: Path) -> History:
    return read_json(folder / HISTORY, History) if (folder / HISTORY).exists() else {}


def earlier_parts(
    history: History, frames: Sequence[Frame], signatures: Mapping[str, bytes]
) -> Indices:
    """Each frame's part, or that of a picture which has left and of which it is a new version.

    Ids tell copies of one picture apart. They can change, so a lone picture goes by its content.
    """
    by_content: dict[str, int] = {}
    for key, part in history.items():
        fingerprint = key.partition(":")[0]
        by_content[fingerprint] = max(PARTS.index(part), by_content.get(fingerprint, UNASSIGNED))
    repeats = Counter(frame.fingerprint for frame in frames)

    def part_of(frame: Frame) -> int:
        for each in frame.fingerprints:
            if part := history.get(f"{each}:{frame.id}"):
                return PARTS.index(part)
        lone = repeats[frame.fingerprint] == 1
        versions = [*frame.fingerprints, frame.label_drawn_on] * lone
        return next((by_content[each] for each in versions if each in by_content), UNASSIGNED)

    parts = np.array(list(map(part_of, frames)))
    gone = by_content.keys() - {each for frame in frames for each in frame.fingerprints}
    new = {each.fingerprint: at for at, each in enumerate(frames) if parts[at] == UNASSIGNED}
    compared = sorted((gone | new.keys()) & signatures.keys()) if gone and new else []
    for same in duplicate_sets({each: signatures[each] for each in compared}):
        before = max((by_content[each] for each in gone.intersection(same)), default=UNASSIGNED)
        parts[[new[each] for each in same if each in new]] = before
    return parts


def extended(history: History, frames: Sequence[Frame], parts: Indices) -> History:
    """A frame that is left out today keeps its entry, in case it returns."""
    now = {
        _key(frame): PARTS[part]
        for frame, part in zip(frames, parts, strict=True)
        if part != UNASSIGNED
    }
    return dict(sorted((history | now).items()))


def _key(frame: Frame) -> str:
    return f"{frame.fingerprint}:{frame.id}"
