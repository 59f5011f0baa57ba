"""Finds the same picture again, although it was re-encoded, resized, mirrored or turned."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from cropscout.curation.common.groups import components

MIN_SIMILARITY = 0.9
_SIDE = 16  # frequencies along each axis of a signature
_KEY_SIDE = 6  # of them, those that place it in the search tree
_NEIGHBOURS = 6
_KEY_RADIUS = 0.3
_SEARCHED_CLOSELY = 10_000  # pictures
_FLAT = 1.0

_ALTERNATING = (-1.0) ** np.arange(_SIDE, dtype=np.float32)
_FREQUENCY = np.hypot(*np.indices((_SIDE, _SIDE), dtype=np.float32))


def signature(grey: NDArray[np.generic]) -> bytes:
    """The picture's low frequencies, whitened; empty for a blank one.

    Left as they are, the vignette or the crop rows would make all of a flight's frames alike.
    """
    small = cv2.resize(grey.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    weighted = cv2.dct(small)[:_SIDE, :_SIDE] * _FREQUENCY
    if np.abs(weighted).max() < _FLAT:
        return b""
    whitened = np.sign(weighted) * np.sqrt(np.abs(weighted))
    return (whitened * (127 / np.abs(whitened).max())).round().astype(np.int8).tobytes()


def similarity(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.float32]:
    """The correlation of each pair of unit signatures, in the best of the eight orientations.

    A mirror negates the odd frequencies along its axis, and a transpose swaps the axes.
    """
    signs = np.stack([np.ones_like(_ALTERNATING), _ALTERNATING])
    both = [signs @ (a * other) @ signs.T for other in (b, b.transpose(0, 2, 1))]
    return np.max(both, axis=(0, 2, 3))


def similarities(first: bytes, second: bytes) -> tuple[float, float]:
    """Of two signatures: as they are, and in the best orientation."""
    if not (first and second):
        return 0, 0
    a, b = _units([first, second])[:, None]
    return float((a * b).sum()), float(similarity(a, b)[0])


def duplicate_sets(signatures: Mapping[str, bytes]) -> list[list[str]]:
    """Sets of two or more names. Each signature is compared with a few neighbours in a tree."""
    names = defaultdict(list)
    for name, content in signatures.items():
        if content:
            names[content].append(name)
    if not names:
        return []
    from scipy.spatial import KDTree  # slow to load

    units = _units(names)
    keys = _keys(units)
    # An exact search of a large tree nears every pair, so far neighbours get less effort there.
    slack = max(1, (len(keys) / _SEARCHED_CLOSELY) ** 0.5)
    _, neighbours = KDTree(keys).query(
        keys, _NEIGHBOURS + 1, eps=slack, distance_upper_bound=_KEY_RADIUS, workers=-1
    )

    pairs = []
    for column in neighbours.T:  # one at a time, to bound the memory
        own = np.flatnonzero((column < len(units)) & (column != np.arange(len(units))))
        own = own[similarity(units[own], units[column[own]]) >= MIN_SIMILARITY]
        pairs.append(np.stack([own, column[own]]))
    sets = defaultdict[int, list[str]](list)
    for label, same in zip(components(len(units), *np.hstack(pairs)), names.values(), strict=True):
        sets[label] += same
    return [members for members in sets.values() if len(members) > 1]


def _units(signatures: Iterable[bytes]) -> NDArray[np.float32]:
    values = (
        np.frombuffer(b"".join(signatures), np.int8).reshape(-1, _SIDE, _SIDE).astype(np.float32)
    )
    return values / np.linalg.norm(values, axis=(1, 2), keepdims=True)


def _keys(units: NDArray[np.float32]) -> NDArray[np.float32]:
    """The same for all eight orientations: without signs, and with the axes pooled."""
    strength = np.square(units[:, :_KEY_SIDE, :_KEY_SIDE])
    rows, columns = np.triu_indices(_KEY_SIDE)
    keys = (strength + strength.transpose(0, 2, 1))[:, rows[1:], columns[1:]]
    return keys / np.maximum(np.linalg.norm(keys, axis=1, keepdims=True), 1e-9)
