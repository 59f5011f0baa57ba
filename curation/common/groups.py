"""Sorting indices into groups: by a key, or by the links between them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Key = TypeVar("Key", bound=Hashable)


def members_by(keys: Iterable[Key]) -> dict[Key, Indices]:
    found = defaultdict(list)
    for index, key in enumerate(keys):
        found[key].append(index)
    return {key: np.array(members) for key, members in found.items()}


def components(count: int, first: ArrayLike, second: ArrayLike) -> Indices:
    """Each of `count` nodes' connected component, where `first[i]` is linked to `second[i]`."""
    from scipy.sparse import coo_array  # slow to load
    from scipy.sparse.csgraph import connected_components

    ends = np.array([first, second], dtype=int)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
