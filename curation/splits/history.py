"""The part that each frame has had since the last reshuffle, whatever its name is by now."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cropscout.curation.coco import Frame
from cropscout.curation.common.files import read_json
from cropscout.curation.common.groups import Indices
from cropscout.curation.splits.assign import UNASSIGNED
from cropscout.curation.splits.table import PARTS

HISTORY = "history.json"
History = dict[str, str]  # a frame's fingerprint and id, and its part


def read_history(folder: Path) -> History:
    return read_json(folder / HISTORY, History) if (folder / HISTORY).exists() else {}


def earlier_parts(history: History, frames: Sequence[Frame]) -> Indices:
    """Ids tell identical files apart. They can change, so a lone picture goes by its content."""
    by_content = {key.partition(":")[0]: part for key, part in history.items()}
    repeats = Counter(frame.fingerprint for frame in frames)
    parts = (
        history.get(_key(frame))
        or (repeats[frame.fingerprint] == 1 and by_content.get(frame.fingerprint))
        for frame in frames
    )
    return np.array([PARTS.index(part) if part in PARTS else UNASSIGNED for part in parts])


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
