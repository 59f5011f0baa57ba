"""Issues, which ask a person to look at a frame, and what follows until someone has."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from cropscout.curation.coco import Frame
from cropscout.curation.common.tables import read_table, write_table
from cropscout.curation.labels.decisions import Decision, Decisions

COLUMNS = ("file_name", "flag", "detail")  # of outliers.csv
# Until someone keeps it, a frame with one of these cannot be used. Any other may be the anomaly.
BLOCKING = ("corrupt", "size_mismatch", "stale_label")


class Issue(NamedTuple):
    file_name: str
    kind: str
    detail: str


def label_issues(frames: Sequence[Frame], decisions: Decisions) -> Iterable[Issue]:
    """The issues that need no pixels."""
    for frame in frames:
        name = frame.file_name
        if frame.stated_size:
            detail = "labelled at {}x{}, but the image is {}x{}; check where the shapes lie"
            yield Issue(name, "size_mismatch", detail.format(*frame.stated_size, *frame.size_wh))
        if frame.label_drawn_on:
            detail = "its image was turned or replaced, but not its label file; check the labels"
            yield Issue(name, "stale_label", detail)
        if frame.anomalous is None:
            tied = True in frame.votes.values()
            yield Issue(name, "tied_votes" if tied else "undecided", frame.undecided_because)
        if recheck := decisions[name].recheck:
            yield Issue(name, "recheck", recheck)


def is_open(issue: Issue, decision: Decision) -> bool:
    """Whether the issue still waits for a person. Keep does not give a frame a class."""
    if decision.recheck:
        return True
    if issue.kind in ("tied_votes", "undecided"):
        return not decision.label and decision.decision != "drop"
    if issue.kind in BLOCKING:
        return not decision.decision
    return not decision.decision and not decision.label


def exclusion(frame: Frame, issues: Sequence[Issue], decision: Decision) -> str:
    """Why the frame must stay out of the split, or nothing."""
    if decision.decision == "drop":
        return "dropped"
    for issue in issues:
        if issue.kind in BLOCKING and not decision.keeps:
            return f"{issue.kind}: {issue.detail}"
    if decision.anomalous(frame) is None:
        return f"undecided: {decision.recheck or frame.undecided_because}"
    return ""


def by_frame(issues: Iterable[Issue]) -> defaultdict[str, list[Issue]]:
    found = defaultdict(list)
    for issue in issues:
        found[issue.file_name].append(issue)
    return found


def write_issues(path: Path, issues: Iterable[Issue]) -> None:
    write_table(path, COLUMNS, issues)


def read_issues(path: Path) -> list[Issue]:
    rows = read_table(path, COLUMNS).rows.values()
    return [Issue(*(row[name] for name in COLUMNS)) for row in rows]
