"""The first step of any training: who trains on which frames, who scores which, and the cache."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest
from cropscout.curation.images.orientations import UPRIGHT, orientations_for
from cropscout.model.backbone.embedding import PATCHES
from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.embedder import Embedder, Sizing
from cropscout.pipelines.features.load_backbone import open_device, pretrained_backbone
from cropscout.pipelines.features.token_cache import TokenCache
from cropscout.pipelines.options.model import FitOptions
from cropscout.pipelines.training.bank import Bank, CacheRequest
from cropscout.pipelines.training.checkpoints import Checkpoints
from cropscout.pipelines.training.trials import Member, Trial, can_learn, plan_members

SMALL_BANK = 150_000  # tokens. Below it, each frame is embedded in more orientations
AVERAGE = -1


class ModelId(NamedTuple):
    """A trial's member, or the `AVERAGE` of its members."""

    trial: int
    member: int

    @property
    def checkpoint(self) -> str:
        return f"member-{self.trial}-{self.member}"


@dataclass(frozen=True)
class Plan:
    """`scored_by` has the models that score each frame, by its index in the data set."""

    dataset: SplitDataset
    trials: Sequence[Trial]
    members: dict[ModelId, Member]
    scored_by: dict[int, list[ModelId]]
    embedder: Embedder
    bank: Bank
    checkpoints: Checkpoints
    processes: ProcessGroup

    @property
    def steps(self) -> int:
        return max(member.steps for member in self.members.values())

    def members_of(self, trial: int) -> list[ModelId]:
        return [id for id in self.members if id.trial == trial]

    def untrained(self, among: Iterable[ModelId]) -> list[ModelId]:
        return [id for id in among if not self.checkpoints.get(id.checkpoint)]


def plan_training(
    dataset: SplitDataset, trials: Sequence[Trial], options: FitOptions, processes: ProcessGroup
) -> Plan:
    """All trials share one pass of the backbone. The caller has the sole use of the cache."""
    embedder = _embedder(dataset, trials, options)
    members = {
        ModelId(number, index): member
        for number, trial in enumerate(trials)
        for index, member in enumerate(plan_members(dataset, trial))
    }
    masks = {id: member.calibrating for id, member in members.items()}
    masks |= {ModelId(number, AVERAGE): trial.test for number, trial in enumerate(trials)}
    scored_by = defaultdict[int, list[ModelId]](list)
    for id, mask in masks.items():
        for index in np.flatnonzero(mask).tolist():
            scored_by[index].append(id)

    requests = _cache_requests(dataset, trials, members.values(), embedder)
    bank = Bank(requests, [dataset.examples[at] for at in scored_by], embedder, dataset.split.seed)
    banked = np.array([each.frame.id in bank.sections for each in dataset.examples])
    if not all(can_learn(dataset, banked & (each.copies > 0)) for each in members.values()):
        raise UserError("The token cache has room for too few frames. Raise --cache-gb.")

    recipes = [
        [asdict(each.recipe), each.seed, [float(value.sum()) for value in each.start.values()]]
        for each in trials
    ]
    sides = [[each.copies.tolist(), each.held.tolist()] for each in members.values()]
    labels = [dataset.split.built_from, sorted(bank.cache.reserved), scored_by]
    identity = digest([version("cropscout"), recipes, sides, labels])
    checkpoints = Checkpoints(dataset.workspace.cache_folder / "training" / identity)
    return Plan(dataset, trials, members, scored_by, embedder, bank, checkpoints, processes)


def _embedder(dataset: SplitDataset, trials: Sequence[Trial], options: FitOptions) -> Embedder:
    paper = options.preset == "paper"
    if paper and dataset.split.by_token:
        raise UserError(
            "--preset paper classifies whole frames, and nearly all of these are anomalous."
        )
    device = open_device(options.device, options.precision)
    backbone = pretrained_backbone(
        PATCHES if paper else options.trunk, device, options.trunk_weights
    )
    train = np.any([trial.copies for trial in trials], axis=0)
    sizing = Sizing(None) if paper else dataset.sizing(train, backbone.patch, options.scale)
    cache = TokenCache(dataset.workspace.tokens_folder, options.cache_gb * 1e9, backbone.width)
    # Screening has been strict already, and a person may have kept a damaged frame.
    return Embedder(backbone, sizing, dataset.views, strict=False, cache=cache)


def _cache_requests(
    dataset: SplitDataset, trials: Sequence[Trial], members: Iterable[Member], embedder: Embedder
) -> list[CacheRequest]:
    """One set of orientations serves every trial. Val is left upright."""
    split = dataset.split
    copies = np.median([trial.copies for trial in trials], axis=0).round().astype(int)
    in_train = np.any([trial.copies for trial in trials], axis=0)
    used = np.any([each.held | (each.copies > 0) for each in members], axis=0)
    tokens = sum(math.prod(embedder.grid(each.frame)) for each in dataset.among(in_train))
    fewest = 8 if embedder.backbone.config.name == PATCHES else max(1, SMALL_BANK // tokens)
    requests = []
    for index in np.flatnonzero(used):
        example, weight = dataset.examples[index], max(1, int(copies[index]))
        turned = orientations_for(
            example.frame.fingerprint, max(fewest, weight), split.augment, split.seed
        )
        requests.append(CacheRequest(example, turned if in_train[index] else [UPRIGHT], weight))
    return requests
