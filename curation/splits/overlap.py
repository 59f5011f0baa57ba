"""What val and test share with train, and so which question their figures answer."""

import numpy as np
from msgspec import Struct

from cropscout.curation.splits.assign import TEST, TRAIN, UNASSIGNED, VAL, Assignment
from cropscout.curation.splits.frame_index import FrameIndex


class Overlap(Struct):
    """`val` and `test` count frames whose footprint overlaps a training frame's.

    `unchecked` frames have no position, and `assumed` ones lack what sets a footprint's size.
    """

    question: str
    val: int
    test: int
    unchecked: int
    assumed: int


def check_overlap(frame_index: FrameIndex, assignment: Assignment) -> Overlap:
    parts, poses, known = assignment.parts, frame_index.poses, frame_index.ground.known
    seen = frame_index.ground.touching(parts > TRAIN, parts == TRAIN)
    tested, days = seen & (parts == TEST), np.array(frame_index.days)
    new_day = bool(frame_index.timed_flights) and set(days[parts == TEST]).isdisjoint(
        days[parts == TRAIN]
    )
    if tested.any():
        question = (
            "seen" if frame_index.ground_by_day.touching(tested, parts == TRAIN).any() else "date"
        )
    elif frame_index.positioned:
        question = "ground" if assignment.method in ("ground", "sequence", "tiles") else "field"
    elif new_day:
        question = "day"
    else:
        question = "part" if assignment.method in ("sequence", "tiles") else "flight"
    guessed = np.isnan(poses.height_above_ground + poses.field_of_view + poses.heading)
    used = parts != UNASSIGNED
    counted = seen & (parts == VAL), tested, used & ~known, used & known & guessed
    return Overlap(question, *(int(mask.sum()) for mask in counted))
