"""Cuts a layout: the cheapest band that holds a part's share, and runs of like size."""

import numpy as np

from cropscout.curation.common.groups import Indices, Mask
from cropscout.curation.geo.camera import Floats
from cropscout.curation.splits.assign_groups import MISSING_CLASS_COST
from cropscout.curation.splits.footprints import Layout

_DIRECTIONS = np.linspace(0, np.pi, 36, endpoint=False)
_CUTS = 64  # places tried in each direction
_SEARCHED = 4000  # frames; more would not move the cut
_CLOSE_ENOUGH = 0.05  # among cuts this near to the best, the seed chooses
_OFF_SHARE = 0.4  # what half or twice the share costs, against a share of the frames lost


def cheapest_band(
    layout: Layout, free: Mask, weights: Floats, share: Floats, random: np.random.Generator
) -> Mask:
    """The free frames between two parallel cuts, of which one may lie beyond the edge.

    `weights` is (frame, class), and `share` is the part of each class that the band should get.
    A frame that a cut runs through is lost to both sides.
    """
    members = np.flatnonzero(free)
    searched, counts = _thinned(members, weights)
    totals = counts.sum(axis=0)
    present = totals > 0
    costs, bounds = [], []
    for direction in _DIRECTIONS:
        starts, ends = _extents(layout, searched, direction)
        marks = np.quantile(
            np.concatenate([starts, ends]), np.linspace(0, 1, _CUTS), method="lower"
        )
        marks = np.concatenate([[-np.inf], np.unique(marks) + 1e-6, [np.inf]])
        ended, started = ((edge < marks[:, None]) @ counts for edge in (ends, starts))
        low, high = np.triu_indices(len(marks), 1)
        inside = np.maximum(ended[high] - started[low], 0)
        outside = ended[low] + totals - started[high]

        lost = 1 - (inside + outside).sum(axis=1) / totals.sum()
        got = (inside + 0.1) / (inside + outside + 0.2)
        off_share = np.abs(np.log2(got / np.maximum(share, 0.01)))[:, present].mean(axis=1)
        # What is left may have to make two more parts.
        lacking = (inside < 0.5) + 2 * (outside < 0.5) + 0.05 * (outside < 2.5)
        costs.append(lost + _OFF_SHARE * off_share + (lacking * present) @ MISSING_CLASS_COST)
        bounds.append(np.column_stack([np.full(len(low), direction), marks[low], marks[high]]))
    cost = np.concatenate(costs)
    chosen = random.choice(np.flatnonzero(cost <= cost.min() + _CLOSE_ENOUGH))
    direction, first, last = np.vstack(bounds)[chosen]
    starts, ends = _extents(layout, members, direction)
    band = np.zeros(len(free), bool)
    band[members] = (starts >= first) & (ends < last)
    return band


def runs(layout: Layout, members: Indices, count: int) -> list[Indices]:
    """Compact pieces of like size, by cutting across the longer side again and again."""
    if count == 1:
        return [members]
    centres = np.nan_to_num(layout.outlines[members].mean(axis=1))
    order = members[np.argsort(centres[:, np.ptp(centres, axis=0).argmax()], kind="stable")]
    half = count // 2
    middle = round(len(order) * half / count)
    return runs(layout, order[:middle], half) + runs(layout, order[middle:], count - half)


def _extents(layout: Layout, members: Indices, direction: float) -> tuple[Floats, Floats]:
    along = layout.outlines[members] @ np.array([np.cos(direction), np.sin(direction)])
    return along.min(axis=1), along.max(axis=1)


def _thinned(members: Indices, weights: Floats) -> tuple[Indices, Floats]:
    """Every n-th frame of each class, which then counts n times."""
    anomalous = weights[members, 1] > 0
    classes = [members[anomalous], members[~anomalous]]
    steps = [1 + 2 * len(own) // _SEARCHED for own in classes]
    kept = [own[::step] for own, step in zip(classes, steps, strict=True)]
    counts = [weights[own] * step for own, step in zip(kept, steps, strict=True)]
    return np.concatenate(kept), np.vstack(counts)
