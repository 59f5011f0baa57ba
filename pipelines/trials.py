"""A trial is one detector to fit and test. This decides which frames each of its members sees."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from curation.errors import UserError
from curation.files import digest
from curation.splits.folds import CUT_METHODS
from curation.splits.layouts import Indices, Mask
from model.trainer import Recipe
from pipelines.corpus import Corpus

MIN_SHARE = 0.4  # of the frames; a member that trains on fewer would weaken the average
CALIBRATION_FRAMES = 150  # of each class


@dataclass(frozen=True)
class Trial:
    """`copies` is 0 for a frame that is not in train. `start` are weights to begin from."""

    recipe: Recipe
    copies: Indices
    val: Mask
    test: Mask
    seed: int
    start: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Member:
    """It trains on `copies`, is stopped by `held`, and scores `calibrating` for the threshold."""

    copies: Indices
    held: Mask
    calibrating: Mask
    steps: int


def plan_members(corpus: Corpus, trial: Trial) -> list[Member]:
    """The first member holds out val. Each other holds out groups of train, and trains on val."""
    grouped, train = corpus.grouped, trial.copies > 0
    pool = train | grouped.apart_from(trial.test, trial.val)
    copies = np.where(train, trial.copies, pool)
    sides = [(train, trial.val)] if trial.val.any() else []
    sides += [(grouped.apart_from(held, pool), held) for held in _held_sets(corpus, trial)]
    sides = [side for side in sides if can_learn(corpus, side[0])]
    if not sides:
        raise UserError(
            "Too few frames are left to train on and to choose a threshold: that takes anomalous "
            "and normal ground in at least two separate places. Label more flights."
        )
    large = [
        side for side in sides if side[1] is trial.val or side[0].sum() >= MIN_SHARE * pool.sum()
    ]
    sides = large or sides

    calibrating, held_by_any = trial.val.copy(), np.any([held for _, held in sides], axis=0)
    for anomalous in (False, True):
        own = np.flatnonzero(held_by_any & (corpus.anomalous == anomalous)).tolist()
        own.sort(key=lambda index: digest(corpus.examples[index].frame.fingerprint))
        calibrating[own[:CALIBRATION_FRAMES]] = True
    steps = trial.recipe.steps_for(int(copies.sum()))
    return [Member(copies * training, held, held & calibrating, steps) for training, held in sides]


def _held_sets(corpus: Corpus, trial: Trial) -> list[Mask]:
    grouped, train, has_val = corpus.grouped, trial.copies > 0, bool(trial.val.any())
    wanted, groups = trial.recipe.members - has_val, len(grouped.members(train))
    if not wanted:
        return []
    # Whole groups say more about a new flight, so they are cut only where they must be.
    cutting = grouped.method in CUT_METHODS or groups + has_val < 2
    # A lone member holds out no more than one of many would.
    most = max(wanted, Recipe().members - has_val)
    count = min(most, len(grouped.pieces(train, most)) if cutting else groups)
    numbers = grouped.folds(train, count, trial.seed).numbers
    return [numbers == number for number in range(count) if (numbers == number).any()][:wanted]


def can_learn(corpus: Corpus, training: Mask) -> bool:
    examples = corpus.among(training)
    return any(each.anomalous for each in examples) and not all(each.flagged for each in examples)
