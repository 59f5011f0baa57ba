"""A trial is one detector to fit and test. This decides which frames each of its members sees."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import Tensor

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest
from cropscout.curation.common.groups import Indices, Mask
from cropscout.curation.splits.folds import CUT_METHODS
from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig
from cropscout.model.mvvt import MVVT, PAPER
from cropscout.model.training.trainer import Recipe
from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.features.load_run import read_weights
from cropscout.pipelines.options.model import ModelOptions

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


def recipe_for(options: ModelOptions) -> Recipe:
    if options.preset == "paper":
        return Recipe(PAPER, members=1, steps=options.steps)
    return Recipe(steps=options.steps)


def start_weights(options: ModelOptions) -> dict[str, Tensor]:
    """The pre-trained weights, but for their classifier."""
    if not options.init:
        return {}
    if options.preset != "paper":
        raise UserError("--init takes what curate pretrain wrote, and needs --preset paper.")
    stored = read_weights(Path(options.init).expanduser())
    width = Backbone(BackboneConfig(PATCHES), open_device("cpu")).width
    wanted = {
        name: each
        for name, each in MVVT(width, PAPER).state_dict().items()
        if not name.startswith("head.1")
    }
    if any(name not in stored or stored[name].shape != each.shape for name, each in wanted.items()):
        raise UserError(f"--init {options.init} was not written by curate pretrain.")
    return {name: stored[name] for name in wanted}


def plan_members(dataset: SplitDataset, trial: Trial) -> list[Member]:
    """The first member holds out val. Each other holds out groups of train, and trains on val."""
    grouped, train = dataset.grouped, trial.copies > 0
    pool = train | grouped.apart_from(trial.test, trial.val)
    copies = np.where(train, trial.copies, pool)
    sides = [(train, trial.val)] if trial.val.any() else []
    sides += [(grouped.apart_from(held, pool), held) for held in _held_sets(dataset, trial)]
    sides = [side for side in sides if can_learn(dataset, side[0])]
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
        own = np.flatnonzero(held_by_any & (dataset.anomalous == anomalous)).tolist()
        own.sort(key=lambda index: digest(dataset.examples[index].frame.fingerprint))
        calibrating[own[:CALIBRATION_FRAMES]] = True
    steps = trial.recipe.steps_for(int(copies.sum()))
    return [Member(copies * training, held, held & calibrating, steps) for training, held in sides]


def _held_sets(dataset: SplitDataset, trial: Trial) -> list[Mask]:
    grouped, train, has_val = dataset.grouped, trial.copies > 0, bool(trial.val.any())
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


def can_learn(dataset: SplitDataset, training: Mask) -> bool:
    examples = dataset.among(training)
    return any(each.anomalous for each in examples) and not all(
        each.weakly_labelled for each in examples
    )
