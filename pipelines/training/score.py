"""The last step of any training: held-out frames set the threshold, and test is scored."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cropscout.curation.common.parallel import Track
from cropscout.model.detector import Detector
from cropscout.model.training.trainer import Step, average
from cropscout.pipelines.dataset.examples import Example, readable
from cropscout.pipelines.reports.assessment import ScoredExample, threshold_for
from cropscout.pipelines.training.plan import AVERAGE, ModelId, Plan
from cropscout.pipelines.training.train_members import TrainedMember


@dataclass(frozen=True)
class Fitted:
    """`held_out` were scored by members, and `test` by their average. `curves` are by member."""

    detector: Detector
    threshold: float
    curves: list[list[Step]]
    held_out: list[ScoredExample]
    test: list[ScoredExample]


def score_trials(
    plan: Plan, members: Mapping[ModelId, TrainedMember], target_sensitivity: float, track: Track
) -> list[Fitted]:
    models = {id: member.mvvt for id, member in members.items()}
    for trial in range(len(plan.trials)):
        models[ModelId(trial, AVERAGE)] = average([models[id] for id in plan.members_of(trial)])
    detectors = {id: Detector(plan.embedder.backbone, mvvt) for id, mvvt in models.items()}
    scored, fitted = _score_frames(plan, detectors, track), []
    for trial in range(len(plan.trials)):
        own, averaged = plan.members_of(trial), ModelId(trial, AVERAGE)
        held_out = [each for id in own for each in scored[id]]
        threshold = threshold_for(
            held_out, target_sensitivity, by_token=plan.dataset.split.by_token
        )
        held_out, test = (
            [each._replace(threshold=threshold) for each in some]
            for some in (held_out, scored[averaged])
        )
        curves = [members[id].curve for id in own]
        fitted.append(Fitted(detectors[averaged], threshold, curves, held_out, test))
    return fitted


def _score_frames(
    plan: Plan, detectors: Mapping[ModelId, Detector], track: Track
) -> dict[ModelId, list[ScoredExample]]:
    """Each frame is embedded at most once, for all the models that score it."""
    examples = [plan.dataset.examples[index] for index in sorted(plan.scored_by)]
    models = {plan.dataset.examples[at].frame.id: ids for at, ids in plan.scored_by.items()}

    def score(example: Example) -> None:
        if not plan.checkpoints.get(name := f"frame-{example.frame.id}"):
            own = [detectors[id] for id in models[example.frame.id]]
            heats = plan.embedder.heats(example.frame, plan.bank.whole(example), own)
            plan.checkpoints.put(name, {"heats": np.stack(heats)})

    own = plan.processes.share(examples)
    deque(readable(track(plan.embedder.each(score, own), "Scoring frames", len(own))), maxlen=0)
    plan.processes.wait()
    scored = defaultdict(list)
    for example in examples:
        heats = plan.checkpoints.get(f"frame-{example.frame.id}")["heats"]
        for id, heat in zip(models[example.frame.id], heats, strict=True):
            scored[id].append(ScoredExample(example, heat))
    plan.processes.wait()
    return scored
