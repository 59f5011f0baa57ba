"""How much ground each class takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cropscout.pipelines.prediction.geolocate import Place
from cropscout.pipelines.prediction.journal import Finding


class Area(NamedTuple):
    """`percent` is of the ground that was seen. Without a map, it is the frames' mean cover."""

    label: str
    area_m2: float | None
    percent: float


def areas_of(
    classes: Sequence[str], findings: Sequence[Finding], places: Sequence[Place], seen_m2: float
) -> list[Area]:
    sums = dict.fromkeys(classes, 0.0)
    if seen_m2:
        parts = [(each.spot.label, each.patch.area) for each in places if each.patch]
        whole = seen_m2
    else:
        judged = [
            (each.regions, each.frame)
            for each in findings
            if each.frame and each.anomalous is not None
        ]
        parts = [
            (each.label, each.area / math.prod(frame.size_wh))
            for own, frame in judged
            for each in own
        ]
        whole = max(1, len(judged))
    for label, area in parts:
        sums[label] = sums.get(label, 0) + area
    return [
        Area(label, round(area, 3) if seen_m2 else None, round(100 * area / whole, 4))
        for label, area in sums.items()
    ]
