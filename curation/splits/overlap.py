"""What val and test share with train, and so which question their figures answer."""

import numpy as np
from msgspec import Struct

from curation.splits.placing import NOWHERE, TEST, TRAIN, VAL, Placing
from curation.splits.whereabouts import Whereabouts


class Overlap(Struct):
    """`val` and `test` count frames whose footprint overlaps a training frame's.

    `unchecked` frames have no position, and `assumed` ones lack what sets a footprint's size.
    """

    question: str
    val: int
    test: int
    unchecked: int
    assumed: int


def check_overlap(where: Whereabouts, placing: Placing) -> Overlap:
    parts, poses, known = placing.parts, where.poses, where.ground.known
    seen = where.ground.touching(parts > TRAIN, parts == TRAIN)
    tested, days = seen & (parts == TEST), np.array(where.days)
    new_day = bool(where.timed_flights) and set(days[parts == TEST]).isdisjoint(
        days[parts == TRAIN]
    )
    if tested.any():
        question = "seen" if where.ground_by_day.touching(tested, parts == TRAIN).any() else "date"
    elif where.positioned:
        question = "ground" if placing.method in ("ground", "sequence", "tiles") else "field"
    elif new_day:
        question = "day"
    else:
        question = "part" if placing.method in ("sequence", "tiles") else "flight"
    guessed = np.isnan(poses.height_above_ground + poses.field_of_view + poses.heading)
    used = parts != NOWHERE
    counted = seen & (parts == VAL), tested, used & ~known, used & known & guessed
    return Overlap(question, *(int(mask.sum()) for mask in counted))
