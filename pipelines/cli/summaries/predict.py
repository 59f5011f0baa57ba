"""Summaries of what uses a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cropscout.curation.common.text import SHOWN, area_in_words, count, in_force, percent, some
from cropscout.pipelines.store import hints

if TYPE_CHECKING:
    from cropscout.pipelines.demo.demo import Demonstrated, Generated
    from cropscout.pipelines.export_onnx import Exported
    from cropscout.pipelines.prediction.outputs import Predicted
    from cropscout.pipelines.prediction.watch import Watching
    from cropscout.pipelines.prescription.prescribe import Prescribed


def predicted(done: Predicted) -> Iterator[str]:
    verdicts = Counter(each.anomalous for each in done.predictions)
    yield (
        f"Scored {count(verdicts[True] + verdicts[False], 'frame')} with {done.run.folder}: "
        f"{verdicts[True]:,} anomalous, {verdicts[False]:,} normal. See {done.file}"
    )
    if failed := [each for each in done.predictions if each.anomalous is None]:
        yield f"  Without a verdict: {len(failed):,}"
        yield from (f"    {each.file_name}: {each.problem}" for each in failed[:SHOWN])
    if done.seen_m2:
        yield f"  Of the {area_in_words(done.seen_m2)} that were seen:"
        for each in done.areas:
            yield f"    {each.label}: {area_in_words(each.area_m2 or 0)}, {percent(each.percent)}"
    yield from (f"  {notice}" for notice in done.notices)
    if done.drafts is not None:
        yield (
            f"  {count(done.drafts, 'new draft')}, the most uncertain first. Correct each, tick "
            "confirmed, and move the folder among your flights. "
            f"Open: labelme {done.file.with_name('drafts')}"
        )
    yield in_force(done.in_force)
    spots = f"{count(len(done.spots), 'spot')} on the map. " if done.spots else ""
    yield f"  {spots}Open {done.file.with_name('report.html')}"
    if done.seen_m2 and done.spots:
        yield f"  For a spray map: {hints.prescribe_command(done.file.parent)}"


def prescribed(done: Prescribed) -> Iterator[str]:
    yield done.in_words()
    yield (
        f"  For {some(done.labels)}, with {done.buffer:g} m around each patch, in cells of "
        f"{done.cell:g} m."
    )
    yield from (f"  {notice}" for notice in done.notices)
    yield (
        f"  Check {done.folder / 'prescription.png'}. Beside it, prescription.zip is for farm "
        "software, the folder Rx for a John Deere display, and DJI for an Agras."
    )


def watching(now: Watching) -> Iterator[str]:
    yield (
        f"Watching: {now.scored:,} scored, {now.anomalous:,} anomalous, "
        f"{now.unreadable:,} unreadable; backlog {now.backlog:,}; "
        f"{now.per_minute:.1f} frames a minute."
        + " Ctrl-C stops, and opens the App."
        * now.app_waits
    )
    if now.problem:
        yield f"  The outputs wait: {now.problem}"


def exported(done: Exported) -> Iterator[str]:
    yield f"Exported {done.run.folder} to {done.file}"
    yield (
        "  It takes {frame_width}x{frame_height} frames, resized to {input_width}x{input_height}, "
        "as RGB bytes. It gives the score, the verdict at {threshold}, and heat maps by class."
    ).format_map(done.metadata)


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
