"""Screens a workspace's frames, and says which of them the later steps can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.files import digest, write_json
from cropscout.curation.common.parallel import Track
from cropscout.curation.labels.decisions import Decisions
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
from cropscout.curation.screening.quality import Quality, measure_quality
from cropscout.curation.screening.suspects import read_out_of_fold_scores, suspect_issues
from cropscout.curation.splits.table import SplitRow
from cropscout.pipelines.options.curation import ReviewOptions
from cropscout.pipelines.store import hints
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
    measures: dict[str, Quality]
    decisions: Decisions  # as they were read once, so that a later step sees the same
    in_force: list[str]

    @property
    def signatures(self) -> dict[str, bytes]:
        return {name: each.signature for name, each in self.measures.items()}

    @property
    def flags(self) -> list[Issue]:
        """The rows of outliers.csv, under the name of its column."""
        return self.issues


def screen(workspace: Workspace, track: Track) -> Screened:
    """Write outliers.csv, with like issues together."""
    workspace.require_classes()
    frames, decisions, settings = workspace.coco.images, workspace.decisions(), workspace.settings
    measures = measure_quality(frames, workspace.views(), workspace.cache_folder, track)
    for name in (name for name, each in measures.items() if each.replaced):
        raise UserError(
            f"{name}{' or its second view' * bool(settings.second_view)} has changed since the "
            f"import. Run: {hints.import_command(workspace)}"
        )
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
    stored = workspace.signatures()
    seen = {each.fingerprint: own for each in frames if (own := signatures[each.file_name])}
    with workspace.outputs.update() as update:
        write_issues(update.path(workspace.outliers_file.name), issues)
        if stored | seen != stored:
            write_json(update.amend(workspace.signatures_file.name), stored | seen, indent=False)
    waiting = [issue for issue in issues if is_open(issue, decisions[issue.file_name])]
    skipped = (entry.path for entry in read_log(workspace.log_file))
    limits = {"min_side": settings.min_side, "max_aspect": settings.max_aspect}
    return Screened(
        workspace,
        len(frames),
        issues,
        waiting,
        duplicates,
        decisions.unmatched(skipped),
        measures,
        decisions,
        ReviewOptions().over(limits).as_typed(limits),
    )


def usable_frames(
    workspace: Workspace, screened: Screened
) -> tuple[list[Frame], dict[str, SplitRow]]:
    """The frames to place, with people's classes, and the rows of the others."""
    decisions, issues = screened.decisions, by_frame(screened.issues)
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


def duplicate_keys(frames: Sequence[Frame], screened: Screened) -> list[str]:
    """A value for each frame that it shares with its duplicates."""
    firsts = {name: names[0] for names in screened.duplicates for name in names}
    return [firsts.get(frame.file_name, frame.fingerprint) for frame in frames]


def _duplicates(workspace: Workspace, signatures: dict[str, bytes]) -> list[list[str]]:
    file_cache = FileCache(workspace.cache_folder / "duplicates.json")
    found = file_cache.get(digest(signatures), list[list[str]], partial(duplicate_sets, signatures))
    file_cache.save()
    return found
