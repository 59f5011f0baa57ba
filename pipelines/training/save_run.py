"""Writes a run's folder: the weights, the figures and the report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cropscout.curation.common.files import remove_unfinished, write_json
from cropscout.curation.common.parallel import untracked
from cropscout.curation.common.tables import write_data_frame
from cropscout.curation.common.text import count
from cropscout.curation.overlap.stored import write_features
from cropscout.curation.splits.table import QUESTIONS
from cropscout.model.backbone.embedding import PATCHES
from cropscout.model.novelty import MOST_KNOWN, NoveltyDetector, fit_novelty_detector, mean_token
from cropscout.pipelines.dataset.index import features
from cropscout.pipelines.features.load_run import save_detector
from cropscout.pipelines.reports.assessment import Assessment
from cropscout.pipelines.reports.model_report import HeldOut, write_report
from cropscout.pipelines.store import runs
from cropscout.pipelines.training.plan import Plan
from cropscout.pipelines.training.score import Fitted


def save_run(
    folder: Path,
    cautions: Sequence[str],
    settings: runs.RunSettings,
    plan: Plan,
    fitted: Fitted,
    on_held: Assessment,
    on_test: Assessment,
) -> None:
    dataset, [trial] = plan.dataset, plan.trials
    details = on_test.as_stored()
    metrics = {
        "threshold": settings.threshold,
        "test": details.pop("metrics"),
        "val": on_held.metrics,
        "held_out": on_held.metrics,
        "held_out_outlines": on_held.outlines,
        **details,
        "cautions": cautions,
        "training_loss": [round(step.loss, 4) for step in fitted.curves["tokens"]],
    }
    used = (trial.copies > 0) | np.isin(dataset.parts, ("train", "val"))
    seen = [each.frame for each in dataset.among(used)]
    signatures = {
        each.fingerprint: dataset.screened.measures[each.file_name].signature for each in seen
    }
    remove_unfinished(folder.parent)
    with runs.new_folder(folder) as draft:
        save_detector(draft / runs.WEIGHTS, fitted.detector, _novelty_detector(plan))
        write_json(draft / runs.SETTINGS, settings)
        write_json(draft / runs.METRICS, metrics)
        write_json(draft / runs.SIGNATURES, signatures, indent=False)
        write_features(
            draft / runs.FEATURES,
            features(dataset.workspace, seen, untracked),
            np.array(dataset.grouped.frame_index.days)[used].tolist(),
        )
        write_data_frame(draft / runs.FRAMES, _frames_table(plan, fitted))
        write_report(
            draft / runs.REPORT,
            f"{folder.name} on its test frames",
            list(_facts(settings, plan)),
            cautions,
            on_test,
            fitted.test,
            dataset.views,
            fitted.curves,
            HeldOut(on_held, fitted.held_out),
        )
    plan.checkpoints.clear()


def _frames_table(plan: Plan, fitted: Fitted) -> pd.DataFrame:
    dataset, [trial] = plan.dataset, plan.trials
    frames = [each.frame for each in dataset.examples]
    uses = np.select(
        [
            trial.test,
            trial.held,
            np.isin(np.arange(len(frames)), list(trial.hidden)),
            trial.copies > 0,
        ],
        ["tested", "held out", "trained in part", "trained"],
        "",
    )
    table = pd.DataFrame(dataset.rows).drop(columns="reason")
    for column, by_name in {
        "fingerprint": {each.file_name: each.fingerprint for each in dataset.workspace.coco.images},
        "score": {
            each.example.frame.file_name: each.score for each in fitted.held_out + fitted.test
        },
        "registered": {
            each.file_name: not each.unregistered for each in frames if each.second_view
        },
        "use": {each.file_name: use for each, use in zip(frames, uses.tolist(), strict=True)},
    }.items():
        table[column] = table.file_name.map(by_name)
    return table


def _novelty_detector(plan: Plan) -> NoveltyDetector | None:
    """What the frames in the bank look like. Bare pixels would say nothing."""
    if plan.embedder.backbone.config.name == PATCHES:
        return None
    banked = [each for each in plan.dataset.examples if each.frame.id in plan.bank.sections]
    some = banked[:: -(-len(banked) // MOST_KNOWN)]
    means = [mean_token(plan.bank.first_tokens(each)) for each in some]
    return fit_novelty_detector(means, [each.group for each in some])


def _facts(settings: runs.RunSettings, plan: Plan) -> Iterator[str]:
    dataset, [trial] = plan.dataset, plan.trials
    if question := QUESTIONS.get(settings.split.question):
        yield f"Test is {question}."
    trained, held = (dataset.among(mask) for mask in (trial.copies > 0, trial.held))
    yield f"It learnt from {count(len(trained), 'frame')}" + (
        f", of which {len(trial.hidden):,} without the ground that they share with "
        + ("test frames." if trial.twin else "held-out or test frames.")
        if trial.hidden
        else "."
    )
    yield (
        (
            f"A twin was trained without {len(held):,} of them, and scored these held-out frames"
            if trial.twin
            else f"{count(len(held), 'other frame')} were held out"
        )
        + ", from flights that it also learnt from" * trial.holds_out_known_flights(dataset)
        + f". They set the threshold, {settings.threshold:.3f}, for a sensitivity of "
        f"{settings.target_sensitivity:g}"
        + f"; the cut of the outlines, {settings.outline_cut:.2f}, for a true area"
        * (trial.recipe.architecture.cells > 1)
        + f"; and the weight of the pixel view, {settings.pixel_weight:.0%}"
        * bool(settings.pixel_view)
        + ". No test frame had a part in that."
    )
    paired = [each.frame for each in dataset.examples if each.frame.second_view]
    if failed := sum(each.unregistered for each in paired):
        yield (
            f"{failed:,} of {len(paired):,} second views could not be registered, and were "
            "stretched over their frames. frames.csv names them."
        )
