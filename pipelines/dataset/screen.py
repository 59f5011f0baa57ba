"""Screens a workspace's frames, and says which of them the later steps can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from cropscout.curation.coco import Coco, Frame
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest, fold
from cropscout.curation.common.parallel import Track
from cropscout.curation.labels.classes import ANOMALOUS_NAMES, NORMAL_NAMES
from cropscout.curation.labels.import_log import read_log
from cropscout.curation.screening.duplicates import duplicate_sets
from cropscout.curation.screening.issues import (
    Issue,
    by_frame,
    exclusion,
    is_open,
    label_issues,
    write_issues,
)
from cropscout.curation.screening.outliers import duplicate_issues, quality_issues, size_issues
from cropscout.curation.screening.quality import measure_quality
from cropscout.curation.screening.suspects import read_out_of_fold_scores, suspect_issues
from cropscout.curation.splits.frame_index import FrameIndex
from cropscout.curation.splits.table import SplitRow
from cropscout.pipelines.store.workspace import Workspace


@dataclass(frozen=True)
class Screened:
    """`open_issues` are those that nobody has decided on. `duplicates` are sets of file names."""

    workspace: Workspace
    frames: int
    issues: list[Issue]
    open_issues: list[Issue]
    duplicates: list[list[str]]
    unmatched: list[str]
    signatures: dict[str, bytes]

    @property
    def flags(self) -> list[Issue]:
        """The rows of outliers.csv, under the name of its column."""
        return self.issues


def screen(workspace: Workspace, track: Track) -> Screened:
    """Write outliers.csv, with like issues together."""
    workspace.require_classes()
    frames, decisions, settings = workspace.coco.images, workspace.decisions(), workspace.settings
    measures = measure_quality(frames, workspace.views(), workspace.cache_folder, track)
    by_name = {frame.file_name: frame for frame in frames}
    signatures = {name: each.signature for name, each in measures.items()}
    duplicates = _duplicates(workspace, signatures)
    issues = [
        *quality_issues(frames, measures),
        *size_issues(frames, settings.min_side, settings.max_aspect),
        *label_issues(frames, decisions),
        *suspect_issues(frames, read_out_of_fold_scores(workspace.cache_folder), decisions),
        *duplicate_issues([[by_name[name] for name in names] for names in duplicates], decisions),
    ]
    write_issues(workspace.outliers_file, issues)
    waiting = [issue for issue in issues if is_open(issue, decisions[issue.file_name])]
    known = [*by_name, *(entry.path for entry in read_log(workspace.log_file))]
    return Screened(
        workspace, len(frames), issues, waiting, duplicates, decisions.unmatched(known), signatures
    )


def usable_frames(
    workspace: Workspace, screened: Screened
) -> tuple[list[Frame], dict[str, SplitRow]]:
    """The frames to place, with people's classes, and the rows of the others."""
    decisions, issues = workspace.decisions(), by_frame(screened.issues)
    frames, excluded = [], {}
    for frame in workspace.coco.images:
        name = frame.file_name
        anomalous = decisions[name].anomalous(frame)
        reason = exclusion(frame, issues[name], decisions[name])
        if workspace.settings.second_view and not frame.second_view:
            reason = reason or "no second view"
        if reason:
            excluded[name] = SplitRow(name, anomalous, "", "excluded", 0, reason)
        else:
            frames.append(replace(frame, anomalous=anomalous))
    return frames, excluded


def index_frames(coco: Coco, frames: Sequence[Frame]) -> FrameIndex:
    labels = {fold(category.name) for category in coco.categories}
    return FrameIndex(frames, NORMAL_NAMES | ANOMALOUS_NAMES | labels)


def duplicate_keys(frames: Sequence[Frame], screened: Screened) -> list[str]:
    """A value for each frame that it shares with its duplicates."""
    firsts = {name: names[0] for names in screened.duplicates for name in names}
    return [firsts.get(frame.file_name, frame.fingerprint) for frame in frames]


def _duplicates(workspace: Workspace, signatures: dict[str, bytes]) -> list[list[str]]:
    file_cache = FileCache(workspace.cache_folder / "duplicates.json")
    found = file_cache.get(digest(signatures), list[list[str]], partial(duplicate_sets, signatures))
    file_cache.save()
    return found
