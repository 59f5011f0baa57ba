"""Ranks the frames whose class a model that never saw them disputes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import read_json
from cropscout.curation.labels.decisions import Decisions
from cropscout.curation.screening.issues import Issue

MOST_SUSPECTS = 0.1  # of the frames


class OutOfFoldScores(Struct):
    """Each picture's probability of an anomaly, by fingerprint, with the settings of one run."""

    run: str = ""
    probabilities: dict[str, float] = {}


def scores_file(cache: Path) -> Path:
    return cache / "suspects" / "out_of_fold.json"


def heat_map_file(cache: Path, frame: Frame) -> Path:
    return cache / "suspects" / f"{frame.pixels_key}.png"


def read_out_of_fold_scores(cache: Path) -> OutOfFoldScores:
    try:
        return read_json(scores_file(cache), OutOfFoldScores)
    except (OSError, UserError):  # it is only a cache
        return OutOfFoldScores()


def suspect_issues(
    frames: Sequence[Frame], out_of_fold: OutOfFoldScores, decisions: Decisions
) -> Iterator[Issue]:
    """The most disputed first, against each frame's class as it now stands."""
    disputed = []
    for frame in frames:
        anomalous = decisions[frame.file_name].anomalous(frame)
        probability = out_of_fold.probabilities.get(frame.fingerprint)
        if (
            anomalous is not None
            and probability is not None
            and (error := abs(anomalous - probability)) > 0.5
        ):
            disputed.append((-error, frame.file_name, anomalous))
    most = max(1, round(MOST_SUSPECTS * len(frames)))
    for rank, (error, name, anomalous) in enumerate(sorted(disputed)[:most], 1):
        said, seen = ("anomalous", "normal") if anomalous else ("normal", "anomalous")
        detail = (
            f"rank {rank}: labelled {said}, but {-error:.0%} {seen} to a model that never saw it"
        )
        yield Issue(name, "suspect_label", detail)
