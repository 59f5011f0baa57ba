"""Settles several annotators' work by majority, and measures how well they agree."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from pycocotools import mask as coco_mask

from cropscout.curation.coco import Annotation
from cropscout.curation.common.files import fold
from cropscout.curation.labels.geometry import to_rle

SAME_OBJECT = 0.5  # of the smaller shape's area must lie in the other

Votes = Mapping[str, bool | None]
Labelled = tuple[str, Annotation]


@dataclass(frozen=True)
class Agreement:
    """Over the frames that have two votes or more."""

    frames: int
    kappa: float | None
    with_majority: dict[str, tuple[int, int]]  # annotator: votes that agreed, of how many


def majority(votes: Votes) -> bool | None:
    """None for a tie. A vote of None is an abstention."""
    count = Counter(votes.values())
    return None if count[True] == count[False] else count[True] > count[False]


def agreement(all_votes: Sequence[Votes]) -> Agreement:
    """Fleiss' kappa, with each frame's own number of raters, and each person's record."""
    agreed, cast = Counter[str](), Counter[str]()
    observed, anomalous, total = [], 0, 0
    for votes in all_votes:
        given = {name: vote for name, vote in votes.items() if vote is not None}
        if (raters := len(given)) < 2:
            continue
        yes = sum(given.values())
        no = raters - yes
        observed.append((yes * (yes - 1) + no * (no - 1)) / (raters * (raters - 1)))
        anomalous, total = anomalous + yes, total + raters
        if (outcome := majority(given)) is not None:
            cast.update(list(given))
            agreed.update(name for name, vote in given.items() if vote == outcome)
    kappa = None
    if 0 < anomalous < total:
        chance = (anomalous / total) ** 2 + (1 - anomalous / total) ** 2
        kappa = (sum(observed) / len(observed) - chance) / (1 - chance)
    names = sorted({name for votes in all_votes for name in votes})
    return Agreement(len(observed), kappa, {name: (agreed[name], cast[name]) for name in names})


def merge_shapes(
    drawn: Mapping[str, Sequence[Labelled]], size_wh: tuple[int, int]
) -> list[Labelled]:
    """Each object once, however many people drew it, by its outline of median area.

    Shapes of different people are one object where they overlap and share a label, or are both
    anomalies. One person's own shapes are never merged.
    """
    objects: list[list[tuple[str, Labelled, object]]] = []
    # Whoever drew the most shapes goes first, so that one box around three weeds joins them.
    for annotator, shapes in sorted(drawn.items(), key=lambda item: -len(item[1])):
        for label, annotation in shapes:
            code = to_rle(annotation.polygons(), size_wh)
            best, most = None, SAME_OBJECT
            for members in objects:
                first, (other_label, other), other_code = members[0]
                alike = fold(label) == fold(other_label) or (annotation.anomaly and other.anomaly)
                if first != annotator and alike and _boxes_meet(annotation.bbox, other.bbox):
                    shared = coco_mask.area(coco_mask.merge([code, other_code], intersect=True))
                    if (share := shared / min(annotation.area, other.area)) >= most:
                        best, most = members, share
            if best is None:
                objects.append(best := [])
            best.append((annotator, (label, annotation), code))

    merged = []
    for members in objects:
        by_area = sorted((shape for _, shape, _ in members), key=lambda shape: shape[1].area)
        label, annotation = by_area[(len(by_area) - 1) // 2]
        merged.append(
            (label, replace(annotation, drawn_by=sorted({name for name, _, _ in members})))
        )
    return merged


def _boxes_meet(a: list[float], b: list[float]) -> bool:
    return all(a[i] < b[i] + b[i + 2] and b[i] < a[i] + a[i + 2] for i in (0, 1))
