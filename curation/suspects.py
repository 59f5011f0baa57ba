"""Ranks the frames whose class a model that never saw them disputes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from curation.coco import Frame
from curation.decisions import Decisions
from curation.errors import UserError
from curation.files import read_json
from curation.flags import Flag

MOST_SUSPECTS = 0.1  # of the frames


class Opinions(Struct):
    """Each picture's chance of being anomalous, by fingerprint, with the settings of one run."""

    run: str = ""
    chances: dict[str, float] = {}


def opinions_file(cache: Path) -> Path:
    return cache / "suspects" / "opinions.json"


def heat_map_file(cache: Path, frame: Frame) -> Path:
    return cache / "suspects" / f"{frame.fingerprint}.png"


def read_opinions(cache: Path) -> Opinions:
    try:
        return read_json(opinions_file(cache), Opinions)
    except (OSError, UserError):  # it is only a cache
        return Opinions()


def suspect_flags(
    frames: Sequence[Frame], opinions: Opinions, decisions: Decisions
) -> Iterator[Flag]:
    """The most disputed first, against each frame's class as it now stands."""
    disputed = []
    for frame in frames:
        anomalous = decisions[frame.file_name].anomalous(frame)
        chance = opinions.chances.get(frame.fingerprint)
        if (
            anomalous is not None
            and chance is not None
            and (doubt := abs(anomalous - chance)) > 0.5
        ):
            disputed.append((-doubt, frame.file_name, anomalous))
    most = max(1, round(MOST_SUSPECTS * len(frames)))
    for rank, (doubt, name, anomalous) in enumerate(sorted(disputed)[:most], 1):
        said, seen = ("anomalous", "normal") if anomalous else ("normal", "anomalous")
        detail = (
            f"rank {rank}: labelled {said}, but {-doubt:.0%} {seen} to a model that never saw it"
        )
        yield Flag(name, "suspect_label", detail)
