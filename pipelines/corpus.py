"""The split's frames with their labels, ready for a model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from curation.camera import ground_resolutions, poses_of
from curation.coco import Frame
from curation.errors import BadFileError, UserError
from curation.flags import BLOCKING
from curation.images import read_header
from curation.parallel import SMALL_READS, Track, attempt_each
from curation.splits.balancing import Balance, rebalance
from curation.splits.folds import Grouped
from curation.splits.layouts import Indices, Mask
from curation.splits.table import PARTS, Place, read_places
from curation.splits.whereabouts import MOST
from curation.views import Views
from model.tiling import choose_scale
from pipelines.embedding import Sizing
from pipelines.examples import Example, examples_of, registered
from pipelines.reviewing import Screened, screen
from pipelines.splitting import pictures_of, whereabouts
from pipelines.workspace import SplitSettings, Workspace

DROPPED = "dropped"


@dataclass(frozen=True)
class Corpus:
    """`examples`, `parts` and `copies` have one entry for each frame, as has any mask."""

    workspace: Workspace
    views: Views
    split: SplitSettings
    places: list[Place]
    screened: Screened
    examples: list[Example]
    parts: NDArray[np.str_]
    copies: Indices
    grouped: Grouped

    @property
    def anomalous(self) -> Mask:
        return self.grouped.where.anomalous

    def among(self, mask: Mask) -> list[Example]:
        return [self.examples[index] for index in np.flatnonzero(mask)]

    def rebalanced(self, mask: Mask, seed: int) -> Indices:
        """Copies for these frames alone, by the split's rule."""
        split, copies = self.split, np.zeros(len(mask), int)
        balance = Balance(split.balance, split.ratio).applied(by_region=split.by_region)
        copies[mask] = rebalance(self.anomalous[mask].tolist(), balance, seed)
        return copies

    def sizing(self, mask: Mask, patch: int, scale: float | None) -> Sizing:
        """From these frames' shapes and ground resolution, unless the scale is given."""
        examples = self.among(mask)
        # A point or a line says where an anomaly is, and nothing about its size.
        sides = [
            math.sqrt(shape.bbox[2] * shape.bbox[3])
            for example in examples
            for shape in example.shapes()
            if shape.shape_type not in ("point", "line", "linestrip")
        ]
        scale = scale or choose_scale(sides, [max(each.frame.size_wh) for each in examples], patch)
        resolutions = ground_resolutions(poses_of([example.frame for example in examples]))
        if np.isfinite(resolutions).mean() < MOST:
            return Sizing(scale)
        finest, usual, coarsest = np.nanpercentile(resolutions, [5, 50, 95]).round(6).tolist()
        return Sizing(scale, (finest, usual, coarsest))

    def commonest_label(self) -> str:
        counts = Counter(label for example in self.examples for label in example.anomalies)
        return counts.most_common(1)[0][0] if counts else "anomaly"


def open_corpus(workspace: Workspace, track: Track, *, dropped: bool = False) -> Corpus:
    """With `dropped`, readable frames that people dropped are there too, as a part of that name."""
    with workspace.writing():
        split = _current_split(workspace)
        places, coco = read_places(workspace.split_file), workspace.coco
    views, by_name = workspace.views(), {frame.file_name: frame for frame in coco.images}
    screened = screen(workspace, track)
    unusable = {flag.file_name for flag in screened.flags if flag.flag in BLOCKING}
    used = [
        place if place.split in PARTS else place._replace(split=DROPPED)
        for place in places
        if place.split in PARTS
        or (
            dropped
            and place.reason == DROPPED
            and place.anomalous is not None
            and place.file_name not in unusable
            and bool(by_name[place.file_name].second_view) == bool(views.second_folder)
        )
    ]
    frames = [replace(by_name[place.file_name], anomalous=place.anomalous) for place in used]
    require_unchanged(workspace, views, frames)
    frames, groups = registered(workspace, views, frames, track), [place.group for place in used]
    pictures = pictures_of(frames, screened)
    return Corpus(
        workspace,
        views,
        split,
        places,
        screened,
        examples_of(coco, frames, groups),
        np.array([place.split for place in used]),
        np.array([place.copies for place in used]),
        Grouped(whereabouts(coco, frames), split.method, groups, pictures, split.by_region),
    )


def require_unchanged(workspace: Workspace, views: Views, frames: Sequence[Frame]) -> None:
    """Another picture under a known name would be given the old one's shapes."""
    files = [file for frame in frames for file in views.files(frame)]
    for (path, picture), header in attempt_each(
        lambda file: read_header(file[0]), files, lot=SMALL_READS
    ):
        if isinstance(header, BadFileError) or header.fingerprint != picture.fingerprint:
            raise UserError(
                f"{path} has changed or gone since the import. Run: {workspace.import_command()}"
            )


def _current_split(workspace: Workspace) -> SplitSettings:
    workspace.require_classes()
    split = workspace.split_settings()
    if split is None:
        raise UserError(f"There is no split yet. Run: {workspace.split_command()}")
    if changed := workspace.changed_since(split):
        raise UserError(
            f"The split is older than the changes to {' and '.join(changed)}. "
            f"Run: {workspace.split_command()}"
        )
    return split
