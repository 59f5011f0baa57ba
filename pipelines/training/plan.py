"""The first step of any training: who trains on which frames, who scores which, and the cache."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Literal, NamedTuple

import numpy as np

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import digest
from cropscout.curation.common.groups import Mask
from cropscout.curation.images.orientations import UPRIGHT, orientations_for
from cropscout.model.backbone.embedding import PATCHES
from cropscout.model.classifier import ClassifierArchitecture, FrameClassifier
from cropscout.model.pixel_view import PixelArchitecture
from cropscout.model.targets import output_count
from cropscout.model.tiling import choose_stride
from cropscout.model.training.classifier_trainer import classifier_steps
from cropscout.model.training.pixel_trainer import budget_on
from cropscout.model.training.trainer import steps_for
from cropscout.pipelines.dataset.examples import labels_of
from cropscout.pipelines.dataset.split_dataset import SplitDataset
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.embedder import Embedder, Sizing
from cropscout.pipelines.features.load_backbone import (
    AnyPixelView,
    open_device,
    pretrained_backbone,
    pretrained_pixel_view,
)
from cropscout.pipelines.features.token_cache import TokenCache
from cropscout.pipelines.options.model import FitOptions
from cropscout.pipelines.training.bank import Bank, CacheRequest
from cropscout.pipelines.training.checkpoints import Checkpoints
from cropscout.pipelines.training.trials import Recipe, Trial, can_learn

SMALL_BANK = 150_000  # tokens. Below it, each frame is embedded in more orientations
CELLS = 2  # along a token's side, which it tells apart

View = Literal["tokens", "pixels"]


class Job(NamedTuple):
    """One view of one trial or of its twin, to train."""

    trial: int
    view: View
    twin: bool = False

    @property
    def checkpoint(self) -> str:
        return f"{self.view}-{self.trial}" + "-twin" * self.twin


@dataclass(frozen=True)
class Plan:
    """`jobs` have their steps, and `scored_by` has the trials that score each frame, by its index.

    `pixel_view` is the pre-trained one that each trial's starts from.
    """

    dataset: SplitDataset
    trials: Sequence[Trial]
    classes: list[str]
    jobs: dict[Job, int]
    pixel_view: AnyPixelView | None
    scored_by: dict[int, list[int]]
    embedder: Embedder
    bank: Bank
    checkpoints: Checkpoints
    processes: ProcessGroup

    def untrained(self, among: Iterable[Job]) -> list[Job]:
        return [job for job in among if not self.checkpoints.get(job.checkpoint)]


def plan_training(
    dataset: SplitDataset, trials: Sequence[Trial], options: FitOptions, processes: ProcessGroup
) -> Plan:
    """All trials share one pass of the backbone. The caller has the sole use of the cache."""
    trained = np.any([trial.copies for trial in trials], axis=0)
    # In cross-validation every frame counts, so that other folds find the same tokens cached.
    tested = [trial.test for trial in trials]
    trained |= np.any(tested, axis=0) & ~np.all(tested, axis=0)
    embedder = _embedder(dataset, trained, options)
    classes = labels_of(dataset.among(trained))
    if options.preset == "paper" and len(classes) > 1:  # it cannot tell them apart
        classes = []
    trials = [replace(each, recipe=_for_labels(each.recipe, classes)) for each in trials]
    scored_by = defaultdict[int, list[int]](list)
    for number, trial in enumerate(trials):
        for index in np.flatnonzero(trial.held | trial.test).tolist():
            scored_by[index].append(number)

    requests = _cache_requests(dataset, trials, trained, embedder)
    bank = Bank(requests, [dataset.examples[at] for at in scored_by], embedder, dataset.split.seed)
    banked = np.array([each.frame.id in bank.sections for each in dataset.examples])
    if not all(can_learn(dataset, banked & ((each.twin or each).copies > 0)) for each in trials):
        raise UserError("The token cache has room for too few frames. Raise --cache-gb.")

    pixel_view = None
    if any(each.recipe.pixel_network for each in trials):
        stride = choose_stride(dataset.shape_sides(trained), embedder.sizing.scale or 1)
        pixel_view = pretrained_pixel_view(
            PixelArchitecture(options.pixel_network, output_count(len(classes)), stride)
            if classes
            else ClassifierArchitecture(options.pixel_network),
            options.pixel_weights,
        )
    jobs = {
        Job(number, view, twin): trial.recipe.steps or steps
        for number, trial in enumerate(trials)
        for view, steps in _steps(dataset, trial, embedder, pixel_view)
        for twin in ([False, True] if trial.twin else [False])
    }

    recipes = [
        [asdict(each.recipe), each.seed, [float(value.sum()) for value in each.start.values()]]
        for each in trials
    ]
    twins = [each.twin for each in trials if each.twin]
    sides = [[each.copies.tolist(), each.held.tolist(), each.hidden] for each in trials + twins]
    labels = [dataset.split.built_from, sorted(bank.cache.reserved), scored_by]
    pixels = pixel_view and [float(each.detach().sum()) for each in pixel_view.encoder.parameters()]
    identity = digest([version("cropscout"), recipes, sides, labels, pixels, list(jobs.values())])
    checkpoints = Checkpoints(dataset.workspace.cache_folder / "training" / identity)
    return Plan(
        dataset,
        trials,
        classes,
        jobs,
        pixel_view,
        scored_by,
        embedder,
        bank,
        checkpoints,
        processes,
    )


def _for_labels(recipe: Recipe, classes: Sequence[str]) -> Recipe:
    """Outlines and classes are learnt from shapes."""
    if not classes or recipe.architecture.class_token:
        return recipe
    outputs = output_count(len(classes))
    return replace(recipe, architecture=replace(recipe.architecture, outputs=outputs, cells=CELLS))


def _steps(
    dataset: SplitDataset, trial: Trial, embedder: Embedder, view: AnyPixelView | None
) -> Iterator[tuple[View, int]]:
    backbone, recipe, examples = embedder.backbone, trial.recipe, dataset.among(trial.copies > 0)
    yield "tokens", steps_for(recipe.architecture, int(trial.copies.sum()))
    if recipe.pixel_network and isinstance(view, FrameClassifier):
        yield "pixels", classifier_steps(len(examples), backbone.device)
    elif recipe.pixel_network:
        tokens = sum(math.prod(embedder.grid(each.frame)) for each in examples)
        yield "pixels", budget_on(backbone.device).steps_for(tokens * backbone.patch**2)


def _embedder(dataset: SplitDataset, train: Mask, options: FitOptions) -> Embedder:
    paper = options.preset == "paper"
    if paper and dataset.split.by_token:
        raise UserError(
            "--preset paper classifies whole frames, and nearly all of these are anomalous."
        )
    device = open_device(options.device, options.precision)
    backbone = pretrained_backbone(
        PATCHES if paper else options.trunk, device, options.trunk_weights
    )
    sizing = Sizing(None) if paper else dataset.sizing(train, backbone.patch, options.scale)
    cache = TokenCache(dataset.workspace.tokens_folder, options.cache_gb * 1e9, backbone)
    # Screening has been strict already, and a person may have kept a damaged frame.
    return Embedder(backbone, sizing, dataset.views, strict=False, cache=cache)


def _cache_requests(
    dataset: SplitDataset, trials: Sequence[Trial], in_train: Mask, embedder: Embedder
) -> list[CacheRequest]:
    """One set of orientations serves every trial. A frame that is only held out is left upright."""
    split = dataset.split
    copies = np.median([trial.copies for trial in trials], axis=0).round().astype(int)
    used = in_train | np.any([trial.held for trial in trials], axis=0)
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
