"""The summary of `curate status`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cropscout.curation.common.text import count, figure
from cropscout.curation.splits.table import PARTS
from cropscout.pipelines.store import hints

if TYPE_CHECKING:
    from cropscout.pipelines.workspace_status import Status


def status(now: Status) -> Iterator[str]:
    classes = now.classes
    yield f"Source     {now.workspace.settings.source} {now.source_problem}".rstrip()
    yield (
        f"Frames     {classes.total():,}: {classes[True]:,} anomalous, {classes[False]:,} normal, "
        f"{classes[None]:,} undecided; {count(now.skipped_files, 'file')} skipped"
    )
    issues = (
        "not screened"
        if now.issues is None
        else f"{now.issues:,}, of which {now.open_issues:,} open"
    )
    yield f"Issues     {issues}"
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
    for name in now.obsolete_runs:
        yield f"Run        {name}: its format is from before the first release; train again"
    if not now.runs and not now.obsolete_runs:
        yield "Runs       none"
    if now.workspace.settings.open_labels:
        yield hints.label_help(now.workspace)
