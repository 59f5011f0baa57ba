"""The last step of any training: held-out frames calibrate the detector, and test is scored."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cropscout.curation.common.groups import Mask
from cropscout.curation.common.parallel import Track
from cropscout.model.detector import Detector, Heat
from cropscout.model.training.descent import Step
from cropscout.pipelines.dataset.examples import Example, labels_of, readable
from cropscout.pipelines.reports.assessment import threshold_for
from cropscout.pipelines.reports.scored import Cuts, ScoredExample, score_example
from cropscout.pipelines.store.runs import UNNAMED_CLASS
from cropscout.pipelines.training.calibrate import Logits, choose_outline_cut, choose_pixel_weight
from cropscout.pipelines.training.plan import Plan
from cropscout.pipelines.training.train_views import Learnt


@dataclass(frozen=True)
class Fitted:
    """The detector is the one that scored `test`. `held_out` were scored by its twin, if any."""

    detector: Detector
    cuts: Cuts
    curves: dict[str, list[Step]]
    held_out: list[ScoredExample]
    test: list[ScoredExample]


def score_trials(
    plan: Plan, learnt: Sequence[Learnt], target_sensitivity: float, track: Track
) -> list[Fitted]:
    _store_logits(plan, learnt, track)
    fitted = [_fitted(plan, at, each, target_sensitivity) for at, each in enumerate(learnt)]
    plan.processes.wait()
    return fitted


def _fitted(plan: Plan, number: int, learnt: Learnt, target_sensitivity: float) -> Fitted:
    dataset, trial, detector = plan.dataset, plan.trials[number], learnt.detector
    classes = list(
        dict.fromkeys([*(plan.classes or [UNNAMED_CLASS]), *labels_of(dataset.examples)])
    )

    def logits(example: Example) -> Logits:
        return list(plan.checkpoints.get(_name(example, number)).values())

    def heat(example: Example) -> Heat:
        return detector.heat(logits(example))

    def scored(mask: Mask, cuts: Cuts) -> list[ScoredExample]:
        def work(example: Example) -> ScoredExample:
            return score_example(example, partial(heat, example), cuts, classes)

        return [each for _, each in readable(plan.embedder.each(work, dataset.among(mask)))]

    detector.pixel_weight = choose_pixel_weight(detector, dataset.among(trial.held), logits)
    held = scored(trial.held, Cuts(0.5, 0.5))
    threshold = threshold_for(
        held,
        target_sensitivity,
        by_token=dataset.split.by_token,
        known_flights=trial.holds_out_known_flights(dataset),
    )
    draws_outlines = detector.mvvt.architecture.cells > 1
    cuts = Cuts(threshold, choose_outline_cut(held, threshold) if draws_outlines else threshold)
    return Fitted(detector, cuts, learnt.curves, scored(trial.held, cuts), scored(trial.test, cuts))


def _store_logits(plan: Plan, learnt: Sequence[Learnt], track: Track) -> None:
    """Each frame is embedded at most once, for all the trials that score it."""
    indices = {plan.dataset.examples[at].frame.id: at for at in plan.scored_by}

    def score(example: Example) -> None:
        index = indices[example.frame.id]
        own = plan.scored_by[index]
        if lacking := [at for at in own if not plan.checkpoints.get(_name(example, at))]:
            scoring = [
                learnt[at].twin if plan.trials[at].held[index] else learnt[at].detector
                for at in lacking
            ]
            found = plan.embedder.logits(example.frame, plan.bank.whole(example), scoring)
            for trial, views in zip(lacking, found, strict=True):
                arrays = {str(at): view for at, view in enumerate(views)}
                plan.checkpoints.put(_name(example, trial), arrays)

    own = plan.processes.share([plan.dataset.examples[at] for at in sorted(plan.scored_by)])
    deque(readable(track(plan.embedder.each(score, own), "Scoring frames", len(own))), maxlen=0)
    plan.processes.wait()


def _name(example: Example, trial: int) -> str:
    return f"frame-{example.frame.id}-{trial}"
