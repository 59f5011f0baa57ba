"""`curate study`: the paper's experiments, each as a table and a plot."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from cropscout.curation.common.groups import Mask
from cropscout.curation.common.text import count
from cropscout.curation.splits.table import PARTS
from cropscout.model.training.losses import Loss
from cropscout.pipelines.dataset.split_dataset import DROPPED, SplitDataset, open_split
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.model import StudyOptions
from cropscout.pipelines.paper.baselines import baseline_rows
from cropscout.pipelines.paper.study_table import Row, Tried, summarise, write_study
from cropscout.pipelines.reports.assessment import units_of
from cropscout.pipelines.store import runs
from cropscout.pipelines.store.workspace import Workspace
from cropscout.pipelines.training.fit import fit_trials
from cropscout.pipelines.training.trials import Recipe, Trial, recipe_for, start_weights

OUTLIER_ISSUES = ("low_resolution", "odd_dimensions", "blurry", "dark", "bright", "label_conflict")
LOSSES: dict[str, Loss] = {"MSE": "mse", "cross-entropy": "cross-entropy", "Eq. 14": "eq14"}


@dataclass(frozen=True)
class Studied:
    workspace: Workspace
    folder: Path
    title: str
    rows: list[Row]


@dataclass(frozen=True)
class Variant:
    """`frames` are those that it may train on."""

    name: str
    start: dict[str, Tensor]
    recipe: Recipe
    frames: Mask
    note: str = ""


@takes(StudyOptions)
def study(options: StudyOptions) -> Studied:
    """Train each variant on a `fraction` of train, once a seed, and score val and test."""
    name, opened, processes = options.name, Workspace(options.workspace), ProcessGroup()
    options = replace(options, preset="paper") if name == "pretraining" else options
    dataset = open_split(opened, options.track, dropped=name == "outliers")
    frames = _sample(dataset, options.fraction)
    with processes.sole_use(opened.cache_folder):
        rows = []
        if name == "baselines":
            rows = processes.once(lambda: baseline_rows(dataset, frames, options))
        rows += _rows(dataset, _variants(dataset, options, frames), options, processes)
        unit = "token" if dataset.split.by_token else "frame"
        used = count(int((frames & (dataset.parts == "train")).sum()), "frame")
        title = f"{name}: {unit} AUROC, trained on {used}, {count(options.seeds, 'seed')}"
        folder = processes.once(lambda: runs.next_folder(opened.studies_folder, name))
        processes.once(lambda: write_study(folder, title, rows))
    return Studied(opened, folder, title, rows)


def _variants(dataset: SplitDataset, options: StudyOptions, frames: Mask) -> list[Variant]:
    """A variant of the MVVT has no pixel view, which would hide the differences."""
    usual = Variant("MVVT", start_weights(options), recipe_for(options), frames)
    recipe = replace(usual.recipe, pixel_network=None)

    def built(title: str, **changes: object) -> Variant:
        architecture = replace(recipe.architecture, **changes)  # type: ignore[arg-type]
        return replace(usual, name=title, recipe=replace(recipe, architecture=architecture))

    match options.name:
        case "views":
            single = [built(f"{view} view", views=view) for view in ("first", "second")]
            # A class token sees nothing without a layer.
            summed = (
                [] if recipe.architecture.class_token else [built("summed, no attention", layers=0)]
            )
            attending = [built("summed, own attention", cross=False), built("MVA")]
            both = [replace(usual, name="MVA, and the pixel view")]
            return [*single, *summed, *attending, *(both if usual.recipe.pixel_network else [])]
        case "size":
            grid = itertools.product((2, 4), (64, 128), (4, 8))
            return [
                built(
                    "MVVT_{}_{}_{}".format(*size),
                    **dict(zip(("layers", "width", "heads"), size, strict=True)),
                )
                for size in grid
            ]
        case "losses":
            return [
                replace(usual, name=title, recipe=replace(recipe, loss=loss))
                for title, loss in LOSSES.items()
            ]
        case "pretraining":
            random = replace(usual, name="random start", start={})
            return [random, replace(usual, name="pre-trained")]
        case "outliers":
            with_issue = {
                each.file_name for each in dataset.screened.issues if each.kind in OUTLIER_ISSUES
            }
            outliers = frames & (
                (dataset.parts == DROPPED)
                | [each.frame.file_name in with_issue for each in dataset.examples]
            )
            note = f"{outliers.sum():,} frames that have an issue or were dropped"
            return [
                replace(usual, name="outliers kept", note=f"with {note}"),
                replace(usual, name="outliers removed", frames=frames & ~outliers),
            ]
    return [usual]


def _sample(dataset: SplitDataset, fraction: float) -> Mask:
    """The same share of each class of train, evenly spread over its flights."""
    train = dataset.parts == "train"
    # A dropped frame has no group, so it counts as train only between two frames of train.
    placed = np.flatnonzero(np.isin(dataset.parts, PARTS))
    after = placed.searchsorted(np.arange(len(train)))
    between = (
        train[placed[(after - 1).clip(min=0)]] & train[placed[after.clip(max=len(placed) - 1)]]
    )
    held = np.isin(dataset.parts, ("val", "test"))
    train |= dataset.grouped.apart_from(held, (dataset.parts == DROPPED) & between)
    sample = np.zeros(len(train), bool)
    for anomalous in (False, True):
        if len(own := np.flatnonzero(train & (dataset.anomalous == anomalous))):
            size = min(len(own), max(2, round(fraction * len(own))))
            sample[own[np.linspace(0, len(own) - 1, size).round().astype(int)]] = True
    return sample


def _rows(
    dataset: SplitDataset,
    variants: Sequence[Variant],
    options: StudyOptions,
    processes: ProcessGroup,
) -> list[Row]:
    seeds = options.seeds
    val, test = (dataset.parts == part for part in ("val", "test"))
    trials = [
        Trial(each.recipe, dataset.rebalanced(each.frames, seed), val, test, seed, each.start)
        for each in variants
        for seed in range(seeds)
    ]
    plan, fitted = fit_trials(dataset, trials, options, processes)
    tried = [
        Tried(
            *(
                units_of(own, by_token=dataset.split.by_token).measure()
                for own in (each.held_out, each.test)
            )
        )
        for each in fitted
    ]
    processes.once(plan.checkpoints.clear)
    return [
        summarise(each.name, tried[index * seeds : (index + 1) * seeds], each.note)
        for index, each in enumerate(variants)
    ]
