"""`curate study`: the paper's experiments, each as a table and a plot."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from curation.errors import UserError
from curation.parallel import Track, untracked
from curation.splits.layouts import Mask
from model.losses import Loss
from model.trainer import Recipe
from pipelines import defaults, runs
from pipelines.assessment import units_of
from pipelines.baselines import baseline_rows
from pipelines.choices import Choices
from pipelines.corpus import DROPPED, Corpus, open_corpus
from pipelines.study_table import Row, Tried, summarise, write_study
from pipelines.summaries.words import count
from pipelines.team import Team
from pipelines.trials import Trial
from pipelines.workspace import StrPath, Workspace, as_list

OUTLIER_FLAGS = ("low_resolution", "odd_dimensions", "blurry", "dark", "bright", "label_conflict")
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
    choices: Choices
    recipe: Recipe
    frames: Mask
    note: str = ""


def study(
    name: str,
    workspace: StrPath = defaults.WORKSPACE,
    *,
    fraction: float = defaults.STUDY_FRACTION,
    seeds: int = 1,
    models: Sequence[str] = (),
    side: int = defaults.BASELINE_SIDE,
    init: StrPath | None = None,
    preset: str = "default",
    trunk: str = defaults.TRUNK,
    trunk_weights: StrPath | None = None,
    scale: float | None = None,
    steps: int | None = None,
    device: str = "auto",
    cache_gb: float = defaults.CACHE_GB,
    track: Track = untracked,
    report: Callable[[object], None] = lambda plan: None,
) -> Studied:
    """Train each variant on a `fraction` of train, once a seed, and score val and test."""
    if name not in defaults.STUDIES:
        raise UserError(f'There is no study "{name}". Use {", ".join(defaults.STUDIES)}.')
    if not 0 < fraction <= 1:
        raise UserError("--fraction is a share of train, above 0 and at most 1.")
    if name == "pretraining" and not init:
        raise UserError("This study needs --init FILE, which curate pretrain writes.")
    opened, team = Workspace(workspace), Team()
    preset = "paper" if name == "pretraining" else preset
    choices = Choices(
        preset,
        defaults.TARGET_SENSITIVITY,
        init,
        trunk,
        trunk_weights,
        scale,
        steps,
        device,
        cache_gb=cache_gb,
    )
    corpus = open_corpus(opened, track, dropped=name == "outliers")
    frames = _sample(corpus, fraction)
    variants = _variants(name, corpus, choices, frames)
    with team.sole_use(opened.cache_folder):
        rows = []
        if name == "baselines":
            models = as_list(models) or defaults.BASELINES
            rows = team.once(
                lambda: baseline_rows(corpus, frames, models, side, seeds, choices, track)
            )
        rows += _rows(corpus, variants, seeds, team, track, report)
        unit = "region" if corpus.split.by_region else "frame"
        used = count(int((frames & (corpus.parts == "train")).sum()), "frame")
        title = f"{name}: {unit} AUROC, trained on {used}, {count(seeds, 'seed')}"
        folder = team.once(lambda: runs.next_folder(opened.studies_folder, name))
        team.once(lambda: write_study(folder, title, rows))
    return Studied(opened, folder, title, rows)


def _variants(name: str, corpus: Corpus, choices: Choices, frames: Mask) -> list[Variant]:
    """One member each, so that the differences are not averaged away."""
    recipe = replace(choices.recipe(), members=1)
    usual = Variant("MVVT", choices, recipe, frames)

    def built(title: str, **changes: object) -> Variant:
        architecture = replace(recipe.architecture, **changes)  # type: ignore[arg-type]
        return replace(usual, name=title, recipe=replace(recipe, architecture=architecture))

    match name:
        case "views":
            single = [built(f"{view} view", views=view) for view in ("first", "second")]
            # A class token sees nothing without a layer.
            summed = (
                [] if recipe.architecture.class_token else [built("summed, no attention", layers=0)]
            )
            return [*single, *summed, built("summed, own attention", cross=False), built("MVA")]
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
            random = replace(usual, name="random start", choices=replace(choices, init=None))
            return [random, replace(usual, name="pre-trained")]
        case "outliers":
            flagged = {
                each.file_name for each in corpus.screened.flags if each.flag in OUTLIER_FLAGS
            }
            outliers = frames & (
                (corpus.parts == DROPPED)
                | [each.frame.file_name in flagged for each in corpus.examples]
            )
            note = f"{outliers.sum():,} flagged or dropped frames"
            return [
                replace(usual, name="outliers kept", note=f"with {note}"),
                replace(usual, name="outliers removed", frames=frames & ~outliers),
            ]
    return [usual]


def _sample(corpus: Corpus, fraction: float) -> Mask:
    """The same share of each class of train, evenly spread over its flights."""
    train = corpus.parts == "train"
    # A dropped frame has no group, so it counts as train only between two frames of train.
    placed = np.flatnonzero(corpus.parts != DROPPED)
    after = placed.searchsorted(np.arange(len(train)))
    between = (
        train[placed[(after - 1).clip(min=0)]] & train[placed[after.clip(max=len(placed) - 1)]]
    )
    held = np.isin(corpus.parts, ("val", "test"))
    train |= corpus.grouped.apart_from(held, (corpus.parts == DROPPED) & between)
    sample = np.zeros(len(train), bool)
    for anomalous in (False, True):
        if len(own := np.flatnonzero(train & (corpus.anomalous == anomalous))):
            size = min(len(own), max(2, round(fraction * len(own))))
            sample[own[np.linspace(0, len(own) - 1, size).round().astype(int)]] = True
    return sample


def _rows(
    corpus: Corpus,
    variants: Sequence[Variant],
    seeds: int,
    team: Team,
    track: Track,
    report: Callable[[object], None],
) -> list[Row]:
    val, test = (corpus.parts == part for part in ("val", "test"))
    trials = [
        Trial(
            each.recipe, corpus.rebalanced(each.frames, seed), val, test, seed, each.choices.start()
        )
        for each in variants
        for seed in range(seeds)
    ]
    choices = variants[0].choices
    fitter = choices.fitter(corpus, trials, team)
    report(fitter.plan())
    tried = [
        Tried(
            *(
                units_of(own, by_region=corpus.split.by_region).measure()
                for own in (each.held_out, each.test)
            )
        )
        for each in fitter.fit(choices.target_sensitivity, track)
    ]
    team.once(fitter.checkpoints.clear)
    return [
        summarise(each.name, tried[index * seeds : (index + 1) * seeds], each.note)
        for index, each in enumerate(variants)
    ]
