"""Summaries of extracting, labelling, importing and reviewing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cropscout.curation.common.text import (
    OUTDATED_NAMES,
    SHOWN,
    count,
    figure,
    in_force,
    some,
    tally,
    unmatched,
)
from cropscout.pipelines.store import hints

if TYPE_CHECKING:
    from cropscout.curation.labels.votes import Agreement
    from cropscout.pipelines.dataset.screen import Screened
    from cropscout.pipelines.ingest.extract_frames import Extracted
    from cropscout.pipelines.ingest.import_labels import Imported
    from cropscout.pipelines.ingest.label import ToLabel
    from cropscout.pipelines.review.suspect_labels import CrossCheck


def imported(done: Imported) -> Iterator[str]:
    frames = done.anomalous + done.normal + done.undecided
    yield (
        f"Imported {count(frames, 'frame')} into {done.workspace.coco_file}: "
        f"{done.anomalous:,} anomalous, {done.normal:,} normal, {done.undecided:,} undecided."
    )
    for title, files in (("Images", done.images), ("Labels", done.label_files)):
        yield f"  {title}: {files.found:,} found = {files.used:,} used + {files.skipped:,} skipped"
    if done.other_files:
        yield f"  Not read: {count(done.other_files, 'file')} of other kinds"
    if done.outputs:
        yield f"  Not read: {done.outputs:,} of cropscout's own output files and folders"
    if done.log:
        problems = Counter(entry.problem for entry in done.log)
        yield f"  In {done.workspace.log_file}: {tally(problems)}"
        for entry in list({entry.problem: entry for entry in reversed(done.log)}.values())[:3]:
            yield f"    {entry.path}: {entry.detail} ({entry.action})"
    if done.labels and not done.workspace.settings.open_labels:
        for title, wanted in (("Anomaly labels", True), ("Other labels", False)):
            own = [
                f"{name} ({count(frames, 'frame')})"
                for name, frames in done.labels.items()
                if done.rules.is_anomaly([name]) == wanted
            ]
            if own:
                yield f"  {title}: {some(own)}"
    if done.rules.lone_label:
        yield (
            f'  "{done.rules.lone_label}" is the only candidate, so it was taken as the anomaly; '
            "--normal-label says otherwise."
        )
    for name, anomaly in list(done.rules.near_misses.items())[:SHOWN]:
        label = done.rules.spellings[name]
        yield (
            f'  "{label}" is not an anomaly label, but looks like "{anomaly}". Say which it is, '
            "with --anomaly-label or --normal-label."
        )
    if changes := done.changes:
        yield (
            f"  Since the last import: {len(changes.added):,} added, {len(changes.changed):,} "
            f"changed, {len(changes.renamed):,} renamed, {len(changes.removed):,} removed"
        )
        if changes.turned_normal:
            yield f"  Were anomalous, and are now normal: {count(changes.turned_normal, 'frame')}"
    if done.rechecks:
        yield f"  Back to review, as files or classes changed: {count(done.rechecks, 'decision')}"
    if done.agreement:
        yield from _agreement(done.agreement)
    yield in_force(done.in_force)


def _agreement(agreement: Agreement) -> Iterator[str]:
    kappa = figure(agreement.kappa)
    yield f"  Fleiss' kappa: {kappa}, on {count(agreement.frames, 'frame')} with two votes or more"
    for name, (agreed, cast) in agreement.with_majority.items():
        share = f" ({agreed / cast:.0%})" if cast else ""
        yield f"    {name}: with the majority on {agreed:,} of {cast:,}{share}"


def screened(done: Screened) -> Iterator[str]:
    yield from _issues(done)
    yield from unmatched(done.unmatched)
    if done.decisions.outdated:
        yield OUTDATED_NAMES
    if done.in_force:
        yield in_force(done.in_force)


def _issues(done: Screened) -> Iterator[str]:
    if not done.issues:
        yield (
            f"Screened {count(done.frames, 'frame')}: none has an issue. "
            "--all opens them in the App anyway."
        )
        return
    kinds = tally(Counter(each.kind for each in done.issues))
    yield (
        f"Screened {count(done.frames, 'frame')}: {kinds}. "
        f"{len(done.open_issues):,} of these issues in {done.workspace.outliers_file} are open."
    )
    for issue in done.open_issues[:SHOWN]:
        yield f"  {issue.file_name}: {issue.kind}: {issue.detail}"


def cross_check(plan: CrossCheck) -> Iterator[str]:
    yield (
        f"Cross-checking the labels of {count(plan.frames, 'frame')} with the settings of "
        f"{plan.run}. This is done once for each run; --no-suspects skips it."
    )


def extracted(done: Extracted) -> Iterator[str]:
    for each in done.videos:
        if each.folder:
            yield (
                f"{each.video}: {count(each.written, 'frame')} written to {each.folder}, "
                f"{each.already_there:,} already there; {each.with_position:,} have a position."
            )
        if each.not_placed:
            yield (
                f"  Left without the subtitles' position: {count(each.not_placed, 'frame')} that "
                "were edited, or written by an earlier release. Delete them, and run this again."
            )
        yield from (f"{each.video}: {problem}." for problem in each.problems)


def to_label(todo: ToLabel) -> Iterator[str]:
    if todo.opening:
        yield (
            f"Opening LabelMe on {count(len(todo.opening), 'frame')}. Draw each anomaly, "
            "or tick normal. Close it when done."
        )
    else:
        yield "No frame is waiting for LabelMe."
    if todo.waiting:
        yield f"  Run this again for {todo.waiting:,} more."
    if todo.for_review:
        yield (
            f"  Decide {count(todo.for_review, 'other frame')} with: "
            f"{hints.command(todo.workspace, 'review-outliers')}"
        )
