"""The overlap graph: verified pairs, and the outlines that they give each picture on a plane.

Pictures that share only a corner cannot be matched. Their neighbours place them, though, and then
their outlines meet.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from threadpoolctl import threadpool_limits

from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.groups import Indices, Mask, components, members_by
from cropscout.curation.common.parallel import SMALL_CHUNK, Track, attempt_each
from cropscout.curation.geo.camera import CORNERS, Floats
from cropscout.curation.geo.similarities import similarities
from cropscout.curation.overlap.features import PictureFeatures, half_sides
from cropscout.curation.overlap.matching import MIN_INLIERS, SURE_INLIERS, Match, match_pictures
from cropscout.curation.overlap.retrieval import votes_for_pairs

FIRST_TRIES, LATER_TRIES, END_TRIES = 4, 2, 15  # pairs for each picture, in each round
ROUNDS = 4
MOST_ALONE = 0.2  # of the pictures
_END = 0.4  # picture sides from the last one of a line
MIN_VOTES = 2
MIN_MARGIN, MOST_MARGIN = 0.01, 0.15  # of a picture's side
_BETWEEN = 0.5  # picture sides between unconnected sets


class OverlapGraph(NamedTuple):
    """`pairs` are (pair, 2), and `outlines` (picture, corner, xy).

    Sets of pictures that no pair connects lie apart in a row, in the order of their first pictures.
    An outline is larger than its picture by its `growth`, (picture, xy), which allows for errors.
    """

    pairs: Indices
    outlines: Floats
    growth: Floats

    def among(self, indices: Sequence[int]) -> "OverlapGraph":
        numbers = np.full(len(self.outlines), -1)
        numbers[indices] = np.arange(len(indices))
        pairs = numbers[self.pairs]
        return OverlapGraph(
            pairs[(pairs >= 0).all(axis=1)], self.outlines[indices], self.growth[indices]
        )

    def shown_in(self, picture: int, others: Indices) -> Floats:
        """Where in this picture the others may lie: (other, corner, xy), as shares of its sides."""
        own = self.outlines[picture]
        sides = np.column_stack([own[1] - own[0], own[3] - own[0]])
        shares = (self.outlines[others] - own.mean(axis=0)) @ np.linalg.inv(sides).T
        return shares * self.growth[picture] + 0.5


def unconnected(count: int) -> OverlapGraph:
    return _in_a_row(
        np.zeros((0, 2), int), np.tile(CORNERS @ [1, 1j], (count, 1)), np.ones((count, 2))
    )


def overlap_graph(
    pictures: Sequence[PictureFeatures], proposed: Indices, known: FileCache, track: Track
) -> OverlapGraph:
    """`proposed` are more pairs to try, such as neighbours by name, time or position."""
    halves = half_sides([each.size_wh for each in pictures])
    candidates, votes = votes_for_pairs([each.features for each in pictures])

    def match(pair: tuple[int, int]) -> Match | None:
        a, b = (pictures[at] for at in pair)
        return known.get(
            f"{a.key} {b.key}",
            list[Match | None],
            lambda: [match_pictures(a.features, b.features, halves[list(pair)])],
        )[0]

    matches: dict[tuple[int, int], Match | None] = {}
    accepted: dict[tuple[int, int], Match] = {}
    graph = unconnected(len(pictures))

    def find(pairs: Indices, fewest: int = SURE_INLIERS) -> bool:
        """Whether any of these pairs overlaps."""
        nonlocal graph
        new = list(dict.fromkeys(map(tuple, pairs.tolist())))
        tried = attempt_each(match, new, chunk=SMALL_CHUNK)
        with threadpool_limits(1):  # each thread's products are too small to share out
            for pair, found in track(tried, "Matching pictures", len(new)):
                matches[pair] = found if isinstance(found, Match) else None
        sure = {pair: each for pair in new if (each := matches[pair]) and each.inliers >= fewest}
        if sure:
            accepted.update(sure)
            graph = _laid_out(accepted, halves)
        return bool(sure)

    def unexplained(pairs: Indices) -> Indices:
        untried = np.array([pair not in matches for pair in map(tuple, pairs.tolist())], bool)
        return pairs[untried & ~_meet(graph.outlines, pairs)]

    likely = candidates[votes >= MIN_VOTES]
    find(_first_of_each(likely, FIRST_TRIES))
    find(unexplained(np.sort(proposed, axis=1)))
    for _ in range(ROUNDS):  # for another line of the flight
        if not find(_first_of_each(likely := unexplained(likely), LATER_TRIES)):
            break
    # A line breaks at a pair that is hard to match and gets few votes, so its ends get more tries.
    # They need fewer inliers too: two lines joined by mistake only cost a few frames of buffer.
    find(_between_ends(graph, candidates), MIN_INLIERS)
    return graph


def _between_ends(graph: OverlapGraph, candidates: Indices) -> Indices:
    """Pairs that would join the ends of two lines, or a lone picture to any."""
    labels = components(count := len(graph.outlines), *graph.pairs.T)
    along = graph.outlines[:, :, 0].mean(axis=1)
    low, high = (each(along, labels, labels) for each in (ndimage.minimum, ndimage.maximum))
    ends, alone = np.minimum(along - low, high - along) < _END, np.bincount(labels)[labels] == 1
    if alone.mean() > MOST_ALONE:  # then it is no survey, and a lone picture is nothing odd
        ends, alone = ends & ~alone, np.zeros(count, bool)
    pairs = candidates[np.not_equal(*labels[candidates.T])]
    pairs = _first_of_each(pairs[ends[pairs].all(axis=1) | alone[pairs].any(axis=1)], END_TRIES)
    # Where the very last pictures are few, they are all compared.
    last = np.flatnonzero(ends & ((along == low) | (along == high)))
    if len(last) ** 2 > 2 * FIRST_TRIES * count:
        return pairs
    every = last[np.column_stack(np.triu_indices(len(last), 1))]
    return np.vstack([pairs, every[np.not_equal(*labels[every.T])]])


def _first_of_each(pairs: Indices, count: int) -> Indices:
    """The pairs that are among the first few of either of their pictures."""
    ends = pairs.ravel()
    order = ends.argsort(kind="stable")
    ranks = np.empty(len(ends), int)
    ranks[order] = np.arange(len(ends)) - ends[order].searchsorted(ends[order])
    return pairs[(ranks.reshape(-1, 2) < count).any(axis=1)]


def _meet(outlines: Floats, pairs: Indices) -> Mask:
    first, second = np.asarray(shapely.polygons(outlines))[pairs.T]
    return np.asarray(shapely.intersects(first, second))


def _laid_out(matches: Mapping[tuple[int, int], Match], halves: Floats) -> OverlapGraph:
    count, pairs = len(halves), np.array(list(matches))
    *points, inliers = (np.array(each) for each in zip(*matches.values(), strict=True))
    first, second, turn = (each @ [1, 1j] for each in points)
    turns, shifts, errors = similarities(count, pairs, first, second, turn, inliers)

    # Each outline grows by as much as its own pairs disagree.
    margins = np.zeros(count)
    np.maximum.at(margins, pairs.ravel(), errors.repeat(2))
    reach = halves + margins.clip(MIN_MARGIN, MOST_MARGIN)[:, None]
    corners = turns[:, None] * (((CORNERS * 2 - 1) * reach[:, None]) @ [1, 1j]) + shifts[:, None]
    return _in_a_row(pairs, corners, reach / halves)


def _in_a_row(pairs: Indices, corners: NDArray[np.complex128], growth: Floats) -> OverlapGraph:
    end = 0.0
    for members in members_by(components(len(corners), *pairs.T).tolist()).values():
        own = corners[members] - corners[members].mean()
        if len(members) > 1:
            own *= np.exp(-0.5j * np.angle(np.square(own).sum()))  # its long side along the row
        corners[members] = own + (end - own.real.min())
        end = corners[members].real.max() + _BETWEEN
    return OverlapGraph(pairs, np.stack([corners.real, corners.imag], axis=-1), growth)
