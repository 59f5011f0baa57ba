"""The summary of `curate status`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from curation.splits.table import PARTS
from pipelines.summaries.words import count, figure

if TYPE_CHECKING:
    from pipelines.reporting import Status


def status(now: Status) -> Iterator[str]:
    classes = now.classes
    yield f"Source     {now.workspace.settings.source} {now.source_problem}".rstrip()
    yield (
        f"Frames     {classes.total():,}: {classes[True]:,} anomalous, {classes[False]:,} normal, "
        f"{classes[None]:,} undecided; {count(now.skipped_files, 'file')} skipped"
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
            f"{name} {figure(run.test[name])}" for name in ("auroc", "sensitivity", "specificity")
        )
        yield (
            f"Run        {run.name}: test {figures}{'' if run.current else ' (on an older split)'}"
        )
    if not now.runs:
        yield "Runs       none"
    if now.workspace.settings.open_labels:
        yield now.workspace.label_help()
