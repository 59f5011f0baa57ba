"""Summaries of training and of what uses a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pipelines.summaries.words import SHOWN, SOURCE_CHANGED, count, figure

if TYPE_CHECKING:
    from pipelines.end_to_end import Demonstrated, Generated
    from pipelines.predicting import Predicted
    from pipelines.training import Plan, Trained

FIGURES = ("sensitivity", "specificity", "accuracy", "precision", "f1", "auroc")


def plan(plan: Plan) -> Iterator[str]:
    yield (
        f"Training on {plan.device} at scale {plan.scale:g}: {count(plan.steps, 'step')} on "
        f"{count(plan.sections_in_bank, 'section')} ({plan.bank_gb:.2f} GB of tokens) from "
        f"{count(plan.frames_in_bank, 'frame')}."
    )
    if left_out := plan.frames - plan.frames_in_bank:
        yield (
            f"  The token cache has no room for {count(left_out, 'frame')}; --cache-gb raises it."
        )
    if plan.source_has_changed:
        yield SOURCE_CHANGED


def trained(done: Trained) -> Iterator[str]:
    yield (
        f"Trained {done.folder}. Its threshold, {done.threshold:.3f}, was chosen on val for a "
        f"sensitivity of {done.target_sensitivity:g}."
    )
    yield "        " + "".join(f"{name:>13}" for name in FIGURES)
    for part, metrics in (("val", done.val), ("test", done.test)):
        yield f"  {part:<6}" + "".join(f"{figure(getattr(metrics, name)):>13}" for name in FIGURES)
    matrix = done.test.confusion_matrix
    yield (
        f"  Test: {matrix.true_positives:,} anomalous frames found and {matrix.false_negatives:,} "
        f"missed; {matrix.true_negatives:,} normal frames passed and "
        f"{matrix.false_positives:,} flagged."
    )


def predicted(done: Predicted) -> Iterator[str]:
    verdicts = Counter(each.anomalous for each in done.predictions)
    yield (
        f"Scored {count(verdicts[True] + verdicts[False], 'frame')} with {done.run.folder}: "
        f"{verdicts[True]:,} anomalous, {verdicts[False]:,} normal. See {done.file}"
    )
    if failed := [each for each in done.predictions if each.problem]:
        yield f"  Not scored: {len(failed):,}"
        yield from (f"    {each.file_name}: {each.problem}" for each in failed[:SHOWN])


def generated(done: Generated) -> Iterator[str]:
    yield f"This demo runs on generated frames in {done.folder}. These faults were planted:"
    yield from (f"  {name}: {fault}" for name, fault in done.faults.items())


def demonstrated(done: Demonstrated) -> Iterator[str]:
    yield from predicted(done.predicted)
    right = sum(
        each.anomalous == done.truth.get(each.file_name) for each in done.predicted.predictions
    )
    yield f"  {right} of these {len(done.truth)} verdicts match what was painted."
    yield "All of this data is generated, so these figures say nothing about real fields."
