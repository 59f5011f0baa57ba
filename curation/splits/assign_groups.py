"""Assigns whole groups to parts or folds, so that each gets both classes and its share."""

import numpy as np

from cropscout.curation.common.groups import Indices
from cropscout.curation.geo.camera import Floats

_CLOSE_ENOUGH = 0.015  # among assignments this near to the best, the seed chooses
MISSING_CLASS_COST = np.array(
    [1.0, 10.0]
)  # the cost of a part with no normal frame, and no anomalous one
_MAX_TRIES, _MAX_WORK = 512, 200_000


def assign_groups(
    counts: Floats, held: Floats, shares: Floats, random: np.random.Generator
) -> Indices:
    """Each group's part. `counts` is (group, class), and `held` the parts' frames so far.

    Many tries run side by side. Each gives the next group to the part that needs it most, and
    is blurred by more or less noise. A part whose share is 0 gets nothing.
    """
    totals = np.maximum(counts.sum(axis=0) + held[shares > 0].sum(axis=0), 1)
    sizes, tries = counts / totals, int(np.clip(_MAX_WORK // max(len(counts), 1), 1, _MAX_TRIES))
    filled = np.tile(held / totals, (tries, 1, 1))  # (try, part, class)
    noise, assigned = np.linspace(0.01, 1, tries)[:, None] ** 2, np.empty((len(counts), tries), int)
    order = np.argsort(-sizes.max(axis=1) * random.uniform(0.7, 1, len(counts)), kind="stable")
    for group in order:
        size = sizes[group] / max(sizes[group].sum(), 1e-12)
        need = (shares[:, None] - filled + 0.5 * (filled == 0)) @ size
        need += noise * random.gumbel(size=need.shape) - np.where(shares > 0, 0, np.inf)
        assigned[group] = need.argmax(axis=1)
        filled[np.arange(tries), assigned[group]] += sizes[group]

    # Train needs its classes most, and test least.
    lacking = (filled == 0) @ MISSING_CLASS_COST + 100 * (filled.sum(axis=2) == 0)
    urgency = (shares > 0) * np.linspace(3, 1, len(shares))
    off_share = np.abs(filled - shares[:, None])[:, shares > 0].mean(axis=(1, 2))
    costs = lacking @ urgency + off_share
    return assigned[:, random.choice(np.flatnonzero(costs <= costs.min() + _CLOSE_ENOUGH))]
