"""The second step of any training: each trial's views learn from the bank, each by itself."""

import copy
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import nn

from cropscout.curation.common.groups import Indices
from cropscout.curation.common.parallel import Track
from cropscout.curation.images.orientations import FREE, allowed_orientations
from cropscout.model.detector import Detector
from cropscout.model.mvvt import MVVT
from cropscout.model.pixel_view import PixelView
from cropscout.model.training.batches import TrainingFrame
from cropscout.model.training.pixel_trainer import Turns, fit_pixel_view
from cropscout.model.training.trainer import Step, fit
from cropscout.pipelines.features.threads import interleave, worker_count
from cropscout.pipelines.training.plan import Job, Plan
from cropscout.pipelines.training.trials import Trial


class Learnt(NamedTuple):
    """`curves` are by view."""

    detector: Detector
    curves: dict[str, list[Step]]


def train_views(plan: Plan, track: Track) -> list[Learnt]:
    """Each is saved as it ends, which resumes a killed job and hands it to the other processes."""
    plan.bank.fill(plan.processes, track)
    backbone = plan.embedder.backbone
    networks = {job: _untrained(plan, job) for job in plan.jobs}
    own = plan.untrained(plan.processes.share(sorted(plan.jobs, key=lambda job: job.view)))
    # One kind at a time, or a short job would leave its cores idle beside a long one.
    for view in ("tokens", "pixels"):
        if jobs := [job for job in own if job.view == view]:
            running = [_train(plan, job, networks[job]) for job in jobs]
            steps = interleave(running, worker_count(backbone.device, len(jobs)))
            deque(track(steps, f"Training on {view}", sum(plan.jobs[job] for job in jobs)), 0)
    plan.processes.wait()

    curves = {job: _restore(plan, job, network) for job, network in networks.items()}
    return [
        Learnt(
            Detector(
                backbone,
                cast(MVVT, networks[Job(trial, "tokens")]),
                cast(PixelView | None, networks.get(Job(trial, "pixels"))),
            ),
            {job.view: curve for job, curve in curves.items() if job.trial == trial},
        )
        for trial in range(len(plan.trials))
    ]


def turns_for(augment: list[str]) -> Turns:
    corners = np.array([[1.0, 0], [0, 1]])
    matrices = [each.of_points(corners, (0, 0)).T for each in allowed_orientations(augment)]
    return Turns(matrices, FREE in augment)


def _untrained(plan: Plan, job: Job) -> nn.Module:
    trial, backbone = plan.trials[job.trial], plan.embedder.backbone
    torch.manual_seed(trial.seed)
    if plan.pixel_view and job.view == "pixels":
        view = PixelView(plan.pixel_view.architecture, weights=False)
        view.encoder = copy.deepcopy(plan.pixel_view.encoder)
        return view
    mvvt = MVVT(backbone.width, trial.recipe.architecture)
    mvvt.load_state_dict(trial.start, strict=False)
    return mvvt.to(backbone.device.place)


def _train(plan: Plan, job: Job, network: nn.Module) -> Iterator[None]:
    trial, device, curve = plan.trials[job.trial], plan.embedder.backbone.device, []
    frames, count = _frames(plan, trial, trial.copies), plan.jobs[job]
    if isinstance(network, MVVT):
        held = _frames(plan, trial, trial.held.astype(int))
        steps = fit(network, frames, held, count, trial.seed, device, trial.recipe.loss)
    else:
        turns = turns_for(plan.dataset.split.augment)
        steps = fit_pixel_view(cast(PixelView, network), frames, turns, count, trial.seed, device)
    for step in steps:
        curve.append(step)
        yield None
    weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    plan.checkpoints.put(job.checkpoint, weights | {"curve": np.array(curve, float)})


def _frames(plan: Plan, trial: Trial, copies: Indices) -> list[TrainingFrame]:
    return [
        plan.bank.training_frame(example, count, plan.classes, trial.hidden.get(index, []))
        for index, example in enumerate(plan.dataset.examples)
        if (count := int(copies[index])) and example.frame.id in plan.bank.sections
    ]


def _restore(plan: Plan, job: Job, network: nn.Module) -> list[Step]:
    saved = plan.checkpoints.get(job.checkpoint)
    curve = saved.pop("curve").tolist()
    network.load_state_dict({name: torch.from_numpy(value) for name, value in saved.items()})
    return [Step(loss, None if np.isnan(auroc) else auroc) for loss, auroc in curve]
