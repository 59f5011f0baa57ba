"""The second step of any training: each trial's views learn from the bank, each by itself."""

import copy
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import nn

from cropscout.curation.coco import Frame
from cropscout.curation.common.groups import Indices
from cropscout.curation.common.parallel import Track, attempt_each
from cropscout.curation.images.load import Pixels
from cropscout.curation.images.orientations import FREE, allowed_orientations
from cropscout.model.classifier import FrameClassifier
from cropscout.model.detector import Detector
from cropscout.model.mvvt import MVVT
from cropscout.model.pixel_view import PixelView
from cropscout.model.training.batches import TrainingFrame
from cropscout.model.training.classifier_trainer import fit_classifier
from cropscout.model.training.descent import Step
from cropscout.model.training.pixel_trainer import Turns, fit_pixel_view
from cropscout.model.training.trainer import fit
from cropscout.pipelines.dataset.examples import Example, readable
from cropscout.pipelines.features.load_backbone import AnyPixelView, pixel_view_of
from cropscout.pipelines.features.threads import interleave, trainer_count
from cropscout.pipelines.training.plan import Job, Plan
from cropscout.pipelines.training.trials import Trial

MOST_PICTURES = 3000  # are held in memory for a classifier


class Learnt(NamedTuple):
    """`twin` never saw the held-out frames, and may be the detector itself. `curves` are its."""

    detector: Detector
    twin: Detector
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
            steps = interleave(running, trainer_count(backbone.device, len(jobs)))
            deque(track(steps, f"Training on {view}", sum(plan.jobs[job] for job in jobs)), 0)
    plan.processes.wait()

    curves = {job: _restore(plan, job, network) for job, network in networks.items()}

    def detector(trial: int, twin: bool) -> Detector:
        mvvt = cast(MVVT, networks[Job(trial, "tokens", twin)])
        pixel_view = cast(AnyPixelView | None, networks.get(Job(trial, "pixels", twin)))
        return Detector(backbone, mvvt, pixel_view)

    def learnt(trial: int, twin: bool) -> Learnt:
        own = [job for job in curves if (job.trial, job.twin) == (trial, twin)]
        kept = detector(trial, False)
        return Learnt(kept, detector(trial, twin), {job.view: curves[job] for job in own})

    return [learnt(number, bool(trial.twin)) for number, trial in enumerate(plan.trials)]


def turns_for(augment: list[str]) -> Turns:
    corners = np.array([[1.0, 0], [0, 1]])
    matrices = [each.of_points(corners, (0, 0)).T for each in allowed_orientations(augment)]
    return Turns(matrices, FREE in augment)


def _untrained(plan: Plan, job: Job) -> nn.Module:
    trial, backbone = plan.trials[job.trial], plan.embedder.backbone
    torch.manual_seed(trial.seed)
    if plan.pixel_view and job.view == "pixels":
        view = pixel_view_of(plan.pixel_view.architecture, weights=False)
        view.encoder = copy.deepcopy(plan.pixel_view.encoder)
        return view
    mvvt = MVVT(backbone.width, trial.recipe.architecture)
    mvvt.load_state_dict(trial.start, strict=False)
    return mvvt.to(backbone.device.place)


def _train(plan: Plan, job: Job, network: nn.Module) -> Iterator[None]:
    curve = []
    for step in _steps(plan, job, network):
        curve.append(step)
        yield None
    weights = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    plan.checkpoints.put(job.checkpoint, weights | {"curve": np.array(curve, float)})


def _steps(plan: Plan, job: Job, network: nn.Module) -> Iterator[Step]:
    own, count = plan.trials[job.trial], plan.jobs[job]
    trial = own.twin if job.twin and own.twin else own
    device, turns = plan.embedder.backbone.device, turns_for(plan.dataset.split.augment)
    if isinstance(network, FrameClassifier):
        whole = [
            example
            for index, example in enumerate(plan.dataset.examples)
            if trial.copies[index] and index not in trial.hidden
        ]
        whole = whole[:: -(-len(whole) // MOST_PICTURES)]
        pictures = shrunk_frames(network, whole, plan.embedder.pixels)
        anomalous = np.array([each.anomalous for each in whole])
        return fit_classifier(network, pictures, anomalous, turns, count, trial.seed, device)
    frames = _frames(plan, trial, trial.copies)
    if isinstance(network, PixelView):
        return fit_pixel_view(network, frames, turns, count, trial.seed, device)
    held = [] if trial.twin else _frames(plan, trial, trial.held.astype(int))
    return fit(cast(MVVT, network), frames, held, count, trial.seed, device, own.recipe.loss)


def shrunk_frames(
    classifier: FrameClassifier,
    examples: Sequence[Example],
    load: Callable[[Frame], Sequence[Pixels]],
) -> torch.Tensor:
    done = attempt_each(lambda each: classifier.shrunk(torch.tensor(load(each.frame)[0])), examples)
    return torch.stack([picture for _, picture in readable(done)])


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
