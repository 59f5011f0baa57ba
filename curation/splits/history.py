"""The part that each frame has had since the last new deal, whatever its name is by now."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from curation.coco import Coco, Frame
from curation.files import read_json
from curation.splits.layouts import Indices
from curation.splits.placing import NOWHERE
from curation.splits.table import PARTS

HISTORY = "history.json"
History = dict[str, str]  # a frame's fingerprint and id, and its part


def read_history(folder: Path) -> History:
    """Without that file, the parts' own COCO files still hold the last split."""
    if (folder / HISTORY).exists():
        return read_json(folder / HISTORY, History)
    files = {part: folder / f"{part}.json" for part in PARTS}
    found = {part: read_json(path, Coco) for part, path in files.items() if path.exists()}
    return {_key(frame): part for part, coco in found.items() for frame in coco.images}


def earlier_parts(history: History, frames: Sequence[Frame]) -> Indices:
    """Ids tell identical files apart. They can change, so a lone picture goes by its content."""
    by_content = {key.partition(":")[0]: part for key, part in history.items()}
    repeats = Counter(frame.fingerprint for frame in frames)
    parts = (
        history.get(_key(frame))
        or (repeats[frame.fingerprint] == 1 and by_content.get(frame.fingerprint))
        for frame in frames
    )
    return np.array([PARTS.index(part) if part in PARTS else NOWHERE for part in parts])


def extended(history: History, frames: Sequence[Frame], parts: Indices) -> History:
    """A frame that is left out today keeps its entry, in case it returns."""
    now = {
        _key(frame): PARTS[part]
        for frame, part in zip(frames, parts, strict=True)
        if part != NOWHERE
    }
    return dict(sorted((history | now).items()))


def _key(frame: Frame) -> str:
    return f"{frame.fingerprint}:{frame.id}"
