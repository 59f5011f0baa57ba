"""Proposes the pairs of pictures that may overlap, without comparing every pair.

All features are sorted by a few of their bits, several times over. Those that land side by side
and are alike in all their bits give their two pictures a vote.
"""

from collections.abc import Sequence

import numpy as np

from cropscout.curation.common.groups import Indices
from cropscout.curation.overlap.features import Features

TABLES, WINDOW = 24, 3
_BITS_A_DECAY = 15  # a vote counts e times less with this many more differing bits
MOST_DIFFERING = 58  # bits of 256


def votes_for_pairs(features: Sequence[Features]) -> tuple[Indices, Indices]:
    """(pair, 2) indices with the lower first, and each pair's votes; the likeliest first."""
    owners = np.repeat(np.arange(len(features), dtype=np.int32), list(map(len, features)))
    if len(owners) < 2:
        return np.zeros((0, 2), int), np.zeros(0, int)
    words = np.concatenate([each["bits"] for each in features])
    octets, random = words.view(np.uint8), np.random.default_rng(0)

    def alike(columns: Indices) -> Indices:
        """Pairs of features, each as one number."""
        order = np.ascontiguousarray(octets[:, columns]).view(np.uint32).ravel().argsort()
        ranked, found = words[order], []
        for step in range(1, WINDOW + 1):
            counts = np.bitwise_count(ranked[step:] ^ ranked[:-step])
            differing = counts[:, 0].astype(np.uint16) + counts[:, 1] + counts[:, 2] + counts[:, 3]
            at = np.flatnonzero(differing <= MOST_DIFFERING)
            first, second = np.sort([order[at], order[at + step]], axis=0)
            found.append((first * len(words) + second)[owners[first] != owners[second]])
        return np.concatenate(found)

    tables = [random.choice(octets.shape[1], 4, replace=False) for _ in range(TABLES)]
    matches = np.unique(np.concatenate([alike(each) for each in tables]))
    ends = np.stack(np.divmod(matches, len(words)))
    differing = np.bitwise_count(words[ends[0]] ^ words[ends[1]]).sum(axis=1)
    # A feature that matches many, such as a crop row's, says little; so does such a picture.
    weights = np.exp(-differing.astype(float) / _BITS_A_DECAY)
    weights /= np.bincount(ends.ravel())[ends].prod(axis=0)
    first, second = owners[ends].astype(int)
    codes, which, votes = np.unique(
        first * len(features) + second, return_inverse=True, return_counts=True
    )
    pairs, scores = np.column_stack(np.divmod(codes, len(features))), np.bincount(which, weights)
    totals = np.bincount(pairs.ravel(), scores.repeat(2))
    order = np.argsort(-scores / totals[pairs].prod(axis=1) ** 0.25, kind="stable")
    return pairs[order], votes[order]
