"""What val and test share with train, and so which question their figures answer."""

import numpy as np
from msgspec import Struct

from cropscout.curation.splits.assign import TEST, TRAIN, UNASSIGNED, VAL, Assignment
from cropscout.curation.splits.folds import CUT_METHODS
from cropscout.curation.splits.frame_index import FrameIndex


class Overlap(Struct):
    """`val` and `test` count frames that share ground with a training frame.

    `unmatched` frames have no position and match no other picture. `assumed` ones lack what sets a
    footprint's size.
    """

    question: str
    val: int
    test: int
    unmatched: int
    assumed: int


def check_overlap(frame_index: FrameIndex, assignment: Assignment) -> Overlap:
    parts, poses, known = assignment.parts, frame_index.poses, frame_index.footprints.known
    seen = frame_index.ground.touching(parts > TRAIN, parts == TRAIN)
    tested, days = seen & (parts == TEST), np.array(frame_index.days)
    new_day = bool(frame_index.timed_flights) and set(days[parts == TEST]).isdisjoint(
        days[parts == TRAIN]
    )
    if tested.any():
        question = (
            "seen" if frame_index.ground_by_day.touching(tested, parts == TRAIN).any() else "date"
        )
    elif frame_index.positioned or assignment.method == "ground":
        question = "ground" if assignment.method in CUT_METHODS else "field"
    elif new_day:
        question = "day"
    else:
        question = "part" if assignment.method in ("sequence", "tiles") else "flight"
    guessed = np.isnan(poses.height_above_ground + poses.field_of_view + poses.heading)
    used, known = parts != UNASSIGNED, known & frame_index.positioned
    counted = (
        seen & (parts == VAL),
        tested,
        used & ~known & ~frame_index.matched,
        used & known & guessed,
    )
    return Overlap(question, *(int(mask.sum()) for mask in counted))
