"""What each step tells the user: a few lines, and then the command to run next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from curation.split_table import PARTS

if TYPE_CHECKING:  # most of these would load torch
    from curation.votes import Agreement
    from pipelines.cross_check import CrossCheck
    from pipelines.end_to_end import Demonstrated, Generated
    from pipelines.extracting import Extracted
    from pipelines.importing import Imported
    from pipelines.labelling import ToLabel
    from pipelines.predicting import Predicted
    from pipelines.reporting import Status
    from pipelines.reviewing import Screened
    from pipelines.splitting import Split
    from pipelines.training import Plan, Trained

SHOWN = 8
_FIGURES = ("sensitivity", "specificity", "accuracy", "precision", "f1", "auroc")
_SOURCE_CHANGED = "  The source folder has changed since the import; import again to take that in."


def describe(summary: object) -> str:
    return "\n".join(_DESCRIBERS[type(summary).__name__](summary))


def _imported(done: Imported) -> Iterator[str]:
    frames = done.anomalous + done.normal + done.undecided
    yield (
        f"Imported {_count(frames, 'frame')} into {done.workspace.coco_file}: "
        f"{done.anomalous:,} anomalous, {done.normal:,} normal, {done.undecided:,} undecided."
    )
    for title, tally in (("Images", done.images), ("Labels", done.label_files)):
        yield f"  {title}: {tally.found:,} found = {tally.used:,} used + {tally.skipped:,} skipped"
    if done.other_files:
        yield f"  Not read: {_count(done.other_files, 'file')} of other kinds"
    if done.log:
        problems = Counter(entry.problem for entry in done.log)
        yield f"  In {done.workspace.log_file}: {_tally(problems)}"
        for entry in list({entry.problem: entry for entry in reversed(done.log)}.values())[:3]:
            yield f"    {entry.path}: {entry.detail} ({entry.action})"
    if done.labels and not done.workspace.settings.open_labels:
        for title, wanted in (("Anomaly labels", True), ("Other labels", False)):
            own = [
                f"{name} ({_count(frames, 'frame')})"
                for name, frames in done.labels.items()
                if done.rules.is_anomaly([name]) == wanted
            ]
            if own:
                yield f"  {title}: {_some(own)}"
    if done.rules.lone_label:
        yield (
            f'  "{done.rules.lone_label}" is the only candidate, so it was taken as the anomaly; '
            "--anomaly-label says otherwise."
        )
    for label, anomaly in done.rules.near_misses()[:SHOWN]:
        yield (
            f'  "{label}" is not an anomaly label, but looks like "{anomaly}". If it is one, '
            "add it with --anomaly-label."
        )
    if changes := done.changes:
        yield (
            f"  Since the last import: {len(changes.added):,} added, {len(changes.changed):,} "
            f"changed, {len(changes.renamed):,} renamed, {len(changes.removed):,} removed"
        )
    if done.rechecks:
        yield f"  Back to review, because their files changed: {_count(done.rechecks, 'decision')}"
    if done.agreement:
        yield from _agreement(done.agreement)


def _agreement(agreement: Agreement) -> Iterator[str]:
    kappa = _figure(agreement.kappa)
    yield f"  Fleiss' kappa: {kappa}, on {_count(agreement.frames, 'frame')} with two votes or more"
    for name, (agreed, cast) in agreement.with_majority.items():
        share = f" ({agreed / cast:.0%})" if cast else ""
        yield f"    {name}: with the majority on {agreed:,} of {cast:,}{share}"


def _screened(done: Screened) -> Iterator[str]:
    yield from _flags(done)
    yield from _unmatched(done.unmatched)


def _unmatched(names: list[str]) -> Iterator[str]:
    if names:
        yield f"  These rows of decisions.csv match no frame, and are kept: {_some(names)}"


def _flags(done: Screened) -> Iterator[str]:
    if not done.flags:
        yield (
            f"Screened {_count(done.frames, 'frame')}: none is flagged. "
            "--all opens them in the App anyway."
        )
        return
    kinds = _tally(Counter(each.flag for each in done.flags))
    yield (
        f"Screened {_count(done.frames, 'frame')}: {kinds}. "
        f"{len(done.open_flags):,} of these flags in {done.workspace.outliers_file} are open."
    )
    for flag in done.open_flags[:SHOWN]:
        yield f"  {flag.file_name}: {flag.flag}: {flag.detail}"


def _cross_check(plan: CrossCheck) -> Iterator[str]:
    yield (
        f"Cross-checking the labels of {_count(plan.frames, 'frame')} with the settings of "
        f"{plan.run}. This is done once for each run; --no-suspects skips it."
    )


def _split(done: Split) -> Iterator[str]:
    method = {
        "folder": "whole folders, so the figures will be for a flight that training never saw",
        "sequence": "stretches of neighbouring file names, with a gap between parts. This is "
        "weaker than whole flights: ground that was flown over twice can be on two sides",
    }[done.method]
    yield f"Split into {done.workspace.split_file} by {method}."
    yield "         anomalous  normal  groups"
    lacking = []
    for part in PARTS:
        places = [place for place in done.places if place.split == part]
        classes = Counter(place.anomalous for place in places)
        groups = _some(dict.fromkeys(place.group for place in places), 4)
        yield f"  {part:<5}  {classes[True]:>9,}  {classes[False]:>6,}  {groups}"
        lacking += [
            (part, name)
            for name, key in (("anomalous", True), ("normal", False))
            if not classes[key]
        ]
    copies = Counter[bool | None]()
    for place in done.places:
        copies[place.anomalous] += place.copies * (place.split == "train")
    yield (
        f"  Train is drawn as {copies[True]:,} anomalous and {copies[False]:,} normal; "
        f"augmentation: {', '.join(done.augment) or 'none'}."
    )
    excluded = (place.reason for place in done.places if place.split == "excluded")
    if reasons := Counter(reason.partition(":")[0] for reason in excluded):
        yield f"  Excluded: {_tally(reasons)}"
    for part, name in lacking:
        yield f"  {part} has no {name} frame, so its figures will say little. Label more flights."
    if done.open_flags:
        yield (
            f"  Still open: {_count(done.open_flags, 'flag')}. See: "
            f"{done.workspace.command('review-outliers')}"
        )
    yield from _unmatched(done.unmatched)
    if done.source_has_changed:
        yield _SOURCE_CHANGED


def _plan(plan: Plan) -> Iterator[str]:
    yield (
        f"Training on {plan.device} at scale {plan.scale:g}: {_count(plan.steps, 'step')} on "
        f"{_count(plan.sections_in_bank, 'section')} ({plan.bank_gb:.2f} GB of tokens) from "
        f"{_count(plan.frames_in_bank, 'frame')}."
    )
    if left_out := plan.frames - plan.frames_in_bank:
        yield (
            f"  The token cache has no room for {_count(left_out, 'frame')}; --cache-gb raises it."
        )
    if plan.source_has_changed:
        yield _SOURCE_CHANGED


def _trained(done: Trained) -> Iterator[str]:
    yield (
        f"Trained {done.folder}. Its threshold, {done.threshold:.3f}, was chosen on val for a "
        f"sensitivity of {done.target_sensitivity:g}."
    )
    yield "        " + "".join(f"{name:>13}" for name in _FIGURES)
    for part, metrics in (("val", done.val), ("test", done.test)):
        yield f"  {part:<6}" + "".join(
            f"{_figure(getattr(metrics, name)):>13}" for name in _FIGURES
        )
    matrix = done.test.confusion_matrix
    yield (
        f"  Test: {matrix.true_positives:,} anomalous frames found and {matrix.false_negatives:,} "
        f"missed; {matrix.true_negatives:,} normal frames passed and "
        f"{matrix.false_positives:,} flagged."
    )


def _predicted(done: Predicted) -> Iterator[str]:
    verdicts = Counter(each.anomalous for each in done.predictions)
    yield (
        f"Scored {_count(verdicts[True] + verdicts[False], 'frame')} with {done.run.folder}: "
        f"{verdicts[True]:,} anomalous, {verdicts[False]:,} normal. See {done.file}"
    )
    if failed := [each for each in done.predictions if each.problem]:
        yield f"  Not scored: {len(failed):,}"
        yield from (f"    {each.file_name}: {each.problem}" for each in failed[:SHOWN])


def _generated(done: Generated) -> Iterator[str]:
    yield f"This demo runs on generated frames in {done.folder}. These faults were planted:"
    yield from (f"  {name}: {fault}" for name, fault in done.faults.items())


def _demonstrated(done: Demonstrated) -> Iterator[str]:
    yield from _predicted(done.predicted)
    right = sum(
        each.anomalous == done.truth.get(each.file_name) for each in done.predicted.predictions
    )
    yield f"  {right} of these {len(done.truth)} verdicts match what was painted."
    yield "All of this data is generated, so these figures say nothing about real fields."


def _extracted(done: Extracted) -> Iterator[str]:
    for each in done.videos:
        if each.folder:
            yield (
                f"{each.video}: {_count(each.written, 'frame')} written to {each.folder}, "
                f"{each.already_there:,} already there; {each.with_position:,} have a position."
            )
        yield from (f"{each.video}: {problem}." for problem in each.problems)


def _to_label(todo: ToLabel) -> Iterator[str]:
    if todo.opening:
        yield (
            f"Opening LabelMe on {_count(len(todo.opening), 'frame')}. Draw each anomaly, "
            "or tick normal. Close it when done."
        )
    else:
        yield "No frame is waiting for LabelMe."
    if todo.waiting:
        yield f"  Run this again for {todo.waiting:,} more."
    if todo.for_review:
        yield (
            f"  Decide {_count(todo.for_review, 'other frame')} with: "
            f"{todo.workspace.command('review-outliers')}"
        )


def _status(now: Status) -> Iterator[str]:
    classes = now.classes
    yield f"Source     {now.workspace.settings.source} {now.source_problem}".rstrip()
    yield (
        f"Frames     {classes.total():,}: {classes[True]:,} anomalous, {classes[False]:,} normal, "
        f"{classes[None]:,} undecided; {_count(now.skipped_files, 'file')} skipped"
    )
    flags = (
        "not screened" if now.flags is None else f"{now.flags:,}, of which {now.open_flags:,} open"
    )
    yield f"Flags      {flags}"
    yield f"Decisions  {now.decisions:,}"
    parts = [f"{now.parts[part]:,} {part}" for part in (*PARTS, "excluded")] if now.parts else []
    if now.split_outdated_by:
        parts.append(f"out of date: {' and '.join(now.split_outdated_by)} changed")
    yield f"Split      {', '.join(parts) or 'none'}"
    for run in now.runs:
        figures = ", ".join(
            f"{name} {_figure(run.test[name])}" for name in ("auroc", *_FIGURES[:2])
        )
        yield (
            f"Run        {run.name}: test {figures}{'' if run.current else ' (on an older split)'}"
        )
    if not now.runs:
        yield "Runs       none"
    if now.workspace.settings.open_labels:
        yield now.workspace.label_help()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _tally(counts: Counter[str]) -> str:
    return _some(f"{number:,} {name}" for name, number in counts.most_common())


def _some(texts: Iterable[str], most: int = SHOWN) -> str:
    listed = list(texts)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if listed[most:] else "")


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


_DESCRIBERS: dict[str, Callable[[Any], Iterator[str]]] = {
    "CrossCheck": _cross_check,
    "Demonstrated": _demonstrated,
    "Extracted": _extracted,
    "Generated": _generated,
    "Imported": _imported,
    "Plan": _plan,
    "Predicted": _predicted,
    "Screened": _screened,
    "Split": _split,
    "Status": _status,
    "ToLabel": _to_label,
    "Trained": _trained,
}
