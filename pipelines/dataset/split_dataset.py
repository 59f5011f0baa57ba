"""The split's frames with their labels, ready for a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from cropscout.curation.coco import Frame
from cropscout.curation.common.errors import UserError
from cropscout.curation.common.groups import Indices, Mask
from cropscout.curation.common.parallel import Track
from cropscout.curation.geo.camera import ground_resolutions, poses_of
from cropscout.curation.images.views import Views
from cropscout.curation.screening.issues import BLOCKING
from cropscout.curation.splits.assign import BUFFER
from cropscout.curation.splits.balancing import Balance, rebalance
from cropscout.curation.splits.folds import Grouped
from cropscout.curation.splits.frame_index import MIN_COVERAGE, FrameIndex
from cropscout.curation.splits.table import PARTS, SplitRow, read_split_rows
from cropscout.model.tiling import choose_scale
from cropscout.pipelines.dataset.examples import Example, examples_of, registered
from cropscout.pipelines.dataset.index import index_frames
from cropscout.pipelines.dataset.screen import Screened, duplicate_keys, screen
from cropscout.pipelines.features.embedder import Sizing
from cropscout.pipelines.store import hints
from cropscout.pipelines.store.settings import SplitSettings
from cropscout.pipelines.store.workspace import Workspace

DROPPED, IN_BUFFER = "dropped", "buffer"
WITHOUT_AREA = ("point", "line", "linestrip")


@dataclass(frozen=True)
class SplitDataset:
    """`examples`, `parts` and `copies` have one entry for each frame, as has any mask."""

    workspace: Workspace
    views: Views
    split: SplitSettings
    rows: list[SplitRow]
    screened: Screened
    examples: list[Example]
    parts: NDArray[np.str_]
    copies: Indices
    grouped: Grouped

    @property
    def anomalous(self) -> Mask:
        return self.grouped.frame_index.anomalous

    def among(self, mask: Mask) -> list[Example]:
        return [self.examples[index] for index in np.flatnonzero(mask)]

    def rebalanced(self, mask: Mask, seed: int) -> Indices:
        """Copies for these frames alone, by the split's rule."""
        split, copies = self.split, np.zeros(len(mask), int)
        balance = Balance(split.balance, split.ratio).applied(by_token=split.by_token)
        copies[mask] = rebalance(self.anomalous[mask].tolist(), balance, seed)
        return copies

    def shape_sides(self, mask: Mask) -> list[float]:
        """A point or a line says where an anomaly is, and nothing about its size."""
        return [
            math.sqrt(shape.bbox[2] * shape.bbox[3])
            for example in self.among(mask)
            for shape in example.shapes()
            if shape.shape_type not in WITHOUT_AREA
        ]

    def sizing(self, mask: Mask, patch: int, scale: float | None) -> Sizing:
        """From these frames' shapes and ground resolution, unless the scale is given."""
        examples, sides = self.among(mask), self.shape_sides(mask)
        scale = scale or choose_scale(sides, [max(each.frame.size_wh) for each in examples], patch)
        resolutions = ground_resolutions(poses_of([example.frame for example in examples]))
        if np.isfinite(resolutions).mean() < MIN_COVERAGE:
            return Sizing(scale)
        finest, usual, coarsest = np.nanpercentile(resolutions, [5, 50, 95]).round(6).tolist()
        return Sizing(scale, (finest, usual, coarsest))


def open_split(workspace: Workspace, track: Track, *, dropped: bool = False) -> SplitDataset:
    """Frames in the gaps between parts are there too, as `IN_BUFFER`.

    With `dropped`, so are readable frames that people dropped.
    """
    with workspace.writing():
        split = workspace.current_split()
        rows, coco = read_split_rows(workspace.split_file), workspace.coco
    views, by_name = workspace.views(), {frame.file_name: frame for frame in coco.images}
    screened = screen(workspace, track)
    unusable = {issue.file_name for issue in screened.issues if issue.kind in BLOCKING}
    used = [
        row._replace(split={BUFFER: IN_BUFFER, DROPPED: DROPPED}.get(row.reason, row.split))
        for row in rows
        if row.split in PARTS
        or row.reason == BUFFER
        or (
            dropped
            and row.reason == DROPPED
            and row.anomalous is not None
            and row.file_name not in unusable
            and bool(by_name[row.file_name].second_view) == bool(views.second_folder)
        )
    ]
    frames = [replace(by_name[row.file_name], anomalous=row.anomalous) for row in used]
    require_present(workspace, views, frames)
    frames, groups = registered(workspace, views, frames, track), [row.group for row in used]
    keys, parts = duplicate_keys(frames, screened), np.array([row.split for row in used])
    frame_index, automatic = index_frames(workspace, frames, track), split.group_by == "auto"
    if automatic and not split.pictures_checked:
        _require_no_leak(workspace, frame_index, parts)
    return SplitDataset(
        workspace,
        views,
        split,
        rows,
        screened,
        examples_of(coco, frames, groups),
        parts,
        np.array([row.copies for row in used]),
        Grouped(frame_index, split.method, groups, keys, split.by_token, automatic),
    )


def require_present(workspace: Workspace, views: Views, frames: Sequence[Frame]) -> None:
    for path in (path for frame in frames for path, _ in views.files(frame) if not path.exists()):
        raise UserError(f"{path} has gone since the import. Run: {hints.import_command(workspace)}")


def _require_no_leak(
    workspace: Workspace, frame_index: FrameIndex, parts: NDArray[np.str_]
) -> None:
    layout = frame_index.pictures.apart_by(frame_index.days)
    if leaking := layout.touching(np.isin(parts, PARTS[1:]), parts == PARTS[0]).sum():
        raise UserError(
            f"An earlier release made this split, and the pictures show that {leaking:,} val and "
            f"test frames share ground with train. Run: {hints.split_command(workspace)}"
        )
