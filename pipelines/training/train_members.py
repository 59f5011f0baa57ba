"""The second step of any training: each member learns from the bank."""

import copy
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from cropscout.curation.common.groups import Indices
from cropscout.curation.common.parallel import Track
from cropscout.model.mvvt import MVVT
from cropscout.model.training.batches import TrainingFrame
from cropscout.model.training.trainer import Step, fit
from cropscout.pipelines.features.threads import interleave, worker_count
from cropscout.pipelines.training.checkpoints import Arrays
from cropscout.pipelines.training.plan import ModelId, Plan


class TrainedMember(NamedTuple):
    mvvt: MVVT
    curve: list[Step]


def train_members(plan: Plan, track: Track) -> dict[ModelId, TrainedMember]:
    """Each is saved as it ends, which resumes a killed job and hands it to the other processes."""
    plan.bank.fill(plan.processes, track)
    backbone, starts = plan.embedder.backbone, []
    for trial in plan.trials:
        torch.manual_seed(trial.seed)
        starts.append(MVVT(backbone.width, trial.recipe.architecture))
        starts[-1].load_state_dict(trial.start, strict=False)
    models = {id: copy.deepcopy(starts[id.trial]).to(backbone.device.place) for id in plan.members}

    own = plan.untrained(plan.processes.share(list(plan.members)))
    jobs = [_train(plan, id, models[id]) for id in own]
    steps = interleave(jobs, worker_count(backbone.device, len(own)))
    deque(track(steps, "Training", sum(plan.members[id].steps for id in own)), maxlen=0)
    plan.processes.wait()
    return {id: _restored(mvvt, plan.checkpoints.get(id.checkpoint)) for id, mvvt in models.items()}


def _train(plan: Plan, id: ModelId, mvvt: MVVT) -> Iterator[None]:
    trial, member, curve = plan.trials[id.trial], plan.members[id], []
    frames, held = _frames(plan, member.copies), _frames(plan, member.held.astype(int))
    seed, device = [trial.seed, id.member], plan.embedder.backbone.device
    for step in fit(mvvt, frames, held, member.steps, seed, device, trial.recipe.loss):
        curve.append(step)
        yield None
    weights = {name: value.cpu().numpy() for name, value in mvvt.state_dict().items()}
    plan.checkpoints.put(id.checkpoint, weights | {"curve": np.array(curve, float)})


def _frames(plan: Plan, copies: Indices) -> list[TrainingFrame]:
    return [
        replace(plan.bank.frames[example.frame.id], copies=count)
        for example, count in zip(plan.dataset.examples, copies.tolist(), strict=True)
        if count and example.frame.id in plan.bank.frames
    ]


def _restored(mvvt: MVVT, saved: Arrays) -> TrainedMember:
    curve = [
        Step(loss, None if np.isnan(auroc) else auroc)
        for loss, auroc in saved.pop("curve").tolist()
    ]
    mvvt.load_state_dict({name: torch.from_numpy(value) for name, value in saved.items()})
    return TrainedMember(mvvt, curve)
