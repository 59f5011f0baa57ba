"""Tells a flight that looks unlike anything in training, by the backbone's mean token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cropscout.model.backbone.embedding import Tokens

MOST_KNOWN = 256
USUAL_REACH = 0.12  # of cosine distance; the least that counts as unlike


class NoveltyDetector(NamedTuple):
    """`known` are the mean tokens of some training frames."""

    known: NDArray[np.float32]
    reach: float

    def novelty(self, seen: NDArray[np.float32]) -> float:
        """Over 1, a frame is farther from training than its flights are from each other."""
        return float(1 - (self.known @ seen).max()) / self.reach


def mean_token(tokens: Tokens) -> NDArray[np.float32]:
    mean = tokens.fine[::3, ::3].mean(axis=(0, 1), dtype=np.float32)
    return mean / max(float(np.linalg.norm(mean)), 1e-6)


def fit_novelty_detector(
    mean_tokens: Sequence[NDArray[np.float32]], groups: Sequence[str]
) -> NoveltyDetector:
    known, own = np.stack(mean_tokens), np.array(groups)
    apart = [
        float(np.median(1 - (known[own == group] @ known[own != group].T).max(axis=1)))
        for group in set(groups)
        if (own != group).any()
    ]
    return NoveltyDetector(known, max(USUAL_REACH, 1.5 * float(np.median(apart or [0]))))
