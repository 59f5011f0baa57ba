"""What a job will cost, from timing a little of it on this machine."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from cropscout.model.backbone.embedding import Backbone, Tokens
from cropscout.model.classifier import FrameClassifier
from cropscout.model.mvvt import MVVT
from cropscout.model.pixel_view import PixelView
from cropscout.model.tiling import TILE
from cropscout.model.training.batches import Section, TrainingFrame, sampled
from cropscout.model.training.classifier_trainer import fit_classifier
from cropscout.model.training.descent import Step
from cropscout.model.training.pixel_trainer import budget_on, fit_pixel_view
from cropscout.model.training.trainer import BATCH, CROP_SIDE, fit
from cropscout.pipelines.features.threads import in_workers, trainer_count, worker_count
from cropscout.pipelines.options.model import MODEL_OPTIONS, FitOptions
from cropscout.pipelines.training.plan import Job, Plan
from cropscout.pipelines.training.train_views import turns_for

_ROUNDS = 2


@dataclass(frozen=True)
class Estimate:
    """What is about to be done. `steps` are by view.

    `partly_hidden` frames share ground with scored ones. The two cameras of `unregistered` frames
    did not match.
    """

    device: str
    processes: int
    scale: float | None
    frames: int
    frames_in_bank: int
    cache_gb: float
    models: int
    twins: bool
    views_done: int
    steps: dict[str, int]
    partly_hidden: int
    classes: list[str]
    seconds: float
    unregistered: list[str]
    source_has_changed: bool
    in_force: list[str]


def estimate(plan: Plan, options: FitOptions) -> Estimate:
    dataset, embedder, bank = plan.dataset, plan.embedder, plan.bank
    waiting = plan.untrained(plan.jobs)
    return Estimate(
        device=str(embedder.backbone.device),
        processes=plan.processes.size,
        scale=embedder.sizing.scale,
        frames=len(bank.requests),
        frames_in_bank=len(bank.sections),
        cache_gb=(sum(map(bank.cache.size, bank.cache.reserved.values())) + _logit_bytes(plan))
        / 1e9,
        models=len(plan.trials),
        twins=any(each.twin for each in plan.trials),
        views_done=len(plan.jobs) - len(waiting),
        steps={job.view: steps for job, steps in plan.jobs.items()},
        partly_hidden=len(plan.trials[0].hidden),
        classes=plan.classes,
        seconds=_seconds(plan, waiting),
        unregistered=[each.frame.file_name for each in dataset.examples if each.frame.unregistered],
        source_has_changed=dataset.workspace.source_has_changed(),
        in_force=options.as_typed(MODEL_OPTIONS),
    )


def _scored_tokens(plan: Plan) -> int:
    return sum(
        len(trials) * math.prod(plan.embedder.grid(plan.dataset.examples[index].frame))
        for index, trials in plan.scored_by.items()
    )


def _logit_bytes(plan: Plan) -> float:
    """The pixel view's, which are kept until the run is calibrated and its report is written."""
    if not isinstance(plan.pixel_view, PixelView):
        return 0
    architecture = plan.pixel_view.architecture
    cells = _scored_tokens(plan) * (plan.embedder.backbone.patch / architecture.stride) ** 2
    return 2 * architecture.outputs * cells


def _seconds(plan: Plan, waiting: Sequence[Job]) -> float:
    """To embed what the cache lacks, train these views, and score."""
    backbone, seconds = plan.embedder.backbone, 0.0
    device, patch, processes = backbone.device, backbone.patch, plan.processes.size
    if lacking := plan.bank.lacking():
        box = lacking[len(lacking) // 2]
        pixels = np.zeros((box.rows * patch, box.columns * patch, 3), np.uint8)
        sections = sum(each.rows * each.columns for each in lacking) / (box.rows * box.columns)
        each = _seconds_each(lambda _: backbone.embed([[pixels]]), worker_count(device))
        seconds += sections * each / processes

    frames = [_blank_frame(backbone)]
    scored_tokens = _scored_tokens(plan)

    def time_for(view: str, train: Callable[[], Iterator[Step]], tokens_a_step: float) -> float:
        if not (own := [plan.jobs[job] for job in waiting if job.view == view]):
            return 0
        # Scoring a token takes about a third as long as training on it.
        steps = sum(own) / min(len(own), processes) + scored_tokens / 3 / tokens_a_step / processes
        count = trainer_count(device, len(own))
        running = [train() for _ in range(count)]
        return steps * _seconds_each(lambda at: next(running[at]), count)

    def on_tokens() -> Iterator[Step]:
        mvvt = MVVT(backbone.width, plan.trials[0].recipe.architecture).to(device.place)
        return fit(mvvt, frames, [], _ROUNDS, 0, device)

    seconds += time_for("tokens", on_tokens, BATCH * CROP_SIDE**2)
    view, budget, turns = plan.pixel_view, budget_on(device), turns_for([])
    if isinstance(view, FrameClassifier):
        blank = view.shrunk(torch.zeros(1, 1, 3))[None], np.zeros(1, bool)
        seconds += time_for(
            "pixels",
            lambda: fit_classifier(copy.deepcopy(view), *blank, turns, _ROUNDS, 0, device),
            math.inf,
        )
    elif view:
        seconds += time_for(
            "pixels",
            lambda: fit_pixel_view(copy.deepcopy(view), frames, turns, _ROUNDS, 0, device),
            budget.batch * (budget.side / patch) ** 2,
        )
    return seconds


def _blank_frame(backbone: Backbone) -> TrainingFrame:
    shapes = ((side, side, backbone.width) for side in (TILE, TILE // 2))
    tokens = Tokens(*(np.zeros(shape, np.float16) for shape in shapes))
    pixels = np.zeros((TILE * backbone.patch, TILE * backbone.patch, 3), np.uint8)
    labels, targets = pixels[..., 0].copy(), np.zeros((TILE, TILE), np.int8)
    section = Section(
        lambda: tokens, lambda: pixels, lambda: labels, targets, sampled(labels, (TILE, TILE))
    )
    return TrainingFrame([[section]], 1, False)


def _seconds_each(work: Callable[[int], object], count: int) -> float:
    """`work` is given a worker's number. All are busy, and a first round warms them."""

    def timed(worker: int) -> float:
        start = time.perf_counter()
        work(worker)
        return time.perf_counter() - start

    rounds = (in_workers(timed, range(count), count) for _ in range(_ROUNDS))
    return min(each for own in rounds for _, each in own if isinstance(each, float)) / count
