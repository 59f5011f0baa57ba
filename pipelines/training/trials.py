"""A trial is one detector to fit and test. This decides which frames and ground it may see."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from cropscout.curation.coco import Polygons
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.groups import Indices, Mask
from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig
from cropscout.model.mvvt import MVVT, PAPER, Architecture
from cropscout.model.training.losses import Loss
from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.load_backbone import open_device
from cropscout.pipelines.features.load_run import read_weights
from cropscout.pipelines.options.model import ModelOptions

MANY_GROUPS = 8  # with fewer, one says too little about the next, and is too much to do without
HELD_ONE_IN = 5
MANY_FRAMES = 2000  # with fewer, the held-out ones are too dear to do without


@dataclass(frozen=True)
class Recipe:
    """Without a `pixel_network`, the tokens are the only view. `steps` are for each view."""

    architecture: Architecture = Architecture()  # noqa: RUF009 (it is frozen)
    pixel_network: str | None = None
    loss: Loss = "eq14"
    steps: int | None = None


@dataclass(frozen=True)
class Trial:
    """It trains on `copies`, but for the `hidden` ground, and is calibrated on `held`.

    If it trains on `held` too, then its `twin`, which does not, scores them in its place. `start`
    are weights for the MVVT to begin from.
    """

    recipe: Recipe
    copies: Indices
    held: Mask
    test: Mask
    seed: int
    start: dict[str, Tensor] = field(default_factory=dict)
    hidden: dict[int, Polygons] = field(default_factory=dict)
    twin: "Trial | None" = None

    def holds_out_known_flights(self, dataset: SplitDataset) -> bool:
        groups = np.array(dataset.grouped.groups)
        return bool(np.isin(groups[self.held], groups[(self.twin or self).copies > 0]).any())


def recipe_for(options: ModelOptions) -> Recipe:
    return Recipe(
        PAPER if options.preset == "paper" else Architecture(),
        options.pixel_network if options.preset == "default" else None,
        steps=options.steps,
    )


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


def plan_trial(
    dataset: SplitDataset,
    options: ModelOptions,
    copies: Indices,
    val: Mask,
    test: Mask,
    spare: Mask,
    seed: int,
) -> Trial:
    """`copies` are train's. Of `spare` frames, and of val, it learns all that it safely can."""
    grouped, train, recipe = dataset.grouped, copies > 0, recipe_for(options)
    pool = train | grouped.apart_from(test, val | spare)
    # A flag does not say whether its anomaly lies on the hidden ground.
    drawn = np.array([not each.weakly_labelled for each in dataset.examples])
    whole_frames, start = recipe.architecture.class_token, start_weights(options)

    def learning_from(whole: Mask, unseen: Mask, held: Mask) -> Trial:
        rest = (train | val | spare) & drawn & ~whole
        hidden = {} if whole_frames else grouped.shared_ground(unseen, rest)
        used = whole | np.isin(np.arange(len(whole)), list(hidden))
        return Trial(recipe, np.where(train, copies, 1) * used, held, test, seed, start, hidden)

    for held in _held_out_choices(dataset, pool, val, seed):
        whole = grouped.apart_from(held, pool) | (train & (held is val))
        trial = learning_from(whole, held | test, held)
        if can_learn(dataset, trial.copies > 0) and dataset.anomalous[held].any():
            if whole_frames or pool.sum() >= MANY_FRAMES:
                return trial
            return replace(learning_from(pool, test, held), twin=trial)
    raise UserError(
        "Too few frames are left to train on and to choose a threshold: that takes anomalous "
        "and normal ground in at least two separate places. Label more flights."
    )


def _held_out_choices(dataset: SplitDataset, pool: Mask, val: Mask, seed: int) -> Iterator[Mask]:
    """The best first: val, or with few groups, a fifth of the frames from across them."""
    grouped = dataset.grouped
    groups = len(grouped.members(pool))
    few = groups < MANY_GROUPS
    if val.any() and not few:
        yield val
    pieces = len(grouped.pieces(pool, HELD_ONE_IN * (groups if few else 1)))
    if pieces > groups or not val.any():
        count = min(pieces, HELD_ONE_IN)
        numbers = grouped.folds(pool, count, seed, pieces).numbers
        folds = (numbers == number for number in range(count))
        yield from sorted(folds, key=lambda held: -len(grouped.members(held)))
    yield val


def can_learn(dataset: SplitDataset, training: Mask) -> bool:
    examples = dataset.among(training)
    return any(each.anomalous for each in examples) and not all(
        each.weakly_labelled for each in examples
    )
