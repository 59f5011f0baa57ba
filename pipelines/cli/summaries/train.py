"""Summaries of training, evaluation and studies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from cropscout.curation.common.text import (
    SHOWN,
    SOURCE_CHANGED,
    count,
    figure,
    in_force,
    some,
    tally,
)

if TYPE_CHECKING:
    from cropscout.model.metrics import Metrics
    from cropscout.pipelines.evaluation.results import Evaluated
    from cropscout.pipelines.paper.pretrain import Pretrained
    from cropscout.pipelines.paper.study import Studied
    from cropscout.pipelines.reports.assessment import Assessment
    from cropscout.pipelines.training.estimate import Estimate
    from cropscout.pipelines.training.train import Trained


def estimate(plan: Estimate) -> Iterator[str]:
    size = f"at scale {plan.scale:g}" if plan.scale else "on whole frames"
    processes = f" in {plan.processes} processes" if plan.processes > 1 else ""
    models = f"{plan.models} models" if plan.models > 1 else "a model"
    if plan.twins:
        models += " and their twins" if plan.models > 1 else " and its twin"
    steps = " and ".join(f"{count(steps, 'step')} on {view}" for view, steps in plan.steps.items())
    yield (
        f"Training {models} on {plan.device}{processes} {size}, from "
        f"{count(plan.frames_in_bank, 'frame')}: {steps}."
    )
    if len(plan.classes) > 1:
        yield f"  Classes: {some(plan.classes)}"
    if plan.partly_hidden and plan.models == 1:
        yield f"  Used in part, for sharing ground with scored frames: {plan.partly_hidden:,}."
    minutes = max(1, round(plan.seconds / 60))
    time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"
    yield f"  Estimated: about {time}, and {plan.cache_gb:.2f} GB of disk for the cache."
    if plan.in_force:
        yield in_force(plan.in_force)
    if plan.views_done:
        yield f"  Resuming, with {count(plan.views_done, 'view')} done."
    if left_out := plan.frames - plan.frames_in_bank:
        yield f"  The token cache has no room for {count(left_out, 'frame')}; --cache-gb raises it."
    if plan.unregistered:
        yield (
            f"  The second view of {count(len(plan.unregistered), 'frame')} could not be "
            f"registered, and is stretched to fit: {some(plan.unregistered, 4)}"
        )
    if plan.source_has_changed:
        yield SOURCE_CHANGED


def trained(done: Trained) -> Iterator[str]:
    yield (
        f"Trained {done.folder}. Its threshold, {done.threshold:.3f}, was chosen on held-out "
        f"frames, for a sensitivity of {done.target_sensitivity:g}."
    )
    yield from _figures({"held out": done.val, "test": done.test}, done.assessment)
    yield from (f"  {caution}" for caution in done.cautions)
    yield in_force(done.in_force)
    yield f"  Report: {done.folder / 'report.html'}"


def evaluated(done: Evaluated) -> Iterator[str]:
    yield f"Evaluated: {done.title}."
    yield from (f"  {fact}" for fact in done.facts)
    if done.left_out:
        reasons = Counter(each.partition(":")[0] for each in done.left_out.values())
        yield f"  Left out, by reason: {tally(reasons)}"
    folds = {f"fold {number}": each for number, each in enumerate(done.by_fold, 1)}
    yield from _figures(folds | {"all": done.metrics}, done.assessment)
    yield f"  Report: {done.folder / 'report.html'}"


def studied(done: Studied) -> Iterator[str]:
    yield f"Study of {done.title}."
    width = max(len(row.variant) for row in done.rows)
    names = ("val_auroc", "test_auroc", "sensitivity", "specificity", "accuracy", "f1")
    yield " " * (width + 2) + "".join(f"{name:>13}" for name in names)
    for row in done.rows:
        figures = "".join(f"{figure(getattr(row, name)):>13}" for name in names)
        yield f"  {row.variant:<{width}}{figures}  {row.note}".rstrip()
    yield f"  Choose by val, and not by test. See table.csv and plot.png in {done.folder}"


def pretrained(done: Pretrained) -> Iterator[str]:
    yield (
        f"After {count(done.epochs, 'epoch')} on {count(done.images, 'image')} of {done.classes:,} "
        f"classes, the held-out accuracy is {done.accuracy:.3f}. Saved {done.file}"
    )
    if done.skipped:
        yield f"  Skipped: {len(done.skipped):,}"
        yield from (f"    {name}: {why}" for name, why in list(done.skipped.items())[:SHOWN])


def _figures(rows: Mapping[str, Metrics], assessment: Assessment) -> Iterator[str]:
    from cropscout.model.metrics import FIGURES  # loads numpy

    unit = "token" if assessment.by_token else "frame"
    if assessment.by_token:
        yield "  Nearly every frame is anomalous, so the threshold and these figures are by token."
    yield " " * 10 + "".join(f"{name:>13}" for name in FIGURES)
    for title, metrics in rows.items():
        yield f"  {title:<8}" + "".join(f"{figure(getattr(metrics, name)):>13}" for name in FIGURES)
    matrix = assessment.metrics.confusion_matrix
    yield (
        f"  {count(matrix.true_positives, f'anomalous {unit}')} found and "
        f"{matrix.false_negatives:,} missed; {count(matrix.true_negatives, f'normal {unit}')} "
        f"passed and {matrix.false_positives:,} raised a false alarm."
    )
    if outlines := assessment.outlines:
        fit = outlines.metrics
        right = "" if outlines.right_class is None else f"; right class {outlines.right_class:.0%}"
        yield f"  Outlines: IoU {figure(fit.iou)}; area ratio {figure(fit.area_ratio)}{right}."
