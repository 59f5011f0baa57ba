"""`curate export-dataset`."""

from dataclasses import dataclass
from pathlib import Path

from cropscout.curation.coco import Coco
from cropscout.curation.splits.export import export_folder, export_parts
from cropscout.curation.splits.table import PARTS, read_split_rows
from cropscout.pipelines.options.base import takes
from cropscout.pipelines.options.curation import ExportDatasetOptions
from cropscout.pipelines.split import part_of
from cropscout.pipelines.store.workspace import Workspace


@dataclass(frozen=True)
class ExportedDataset:
    """`frames` are by part. The other two count what YOLO cannot say."""

    folder: Path
    frames: dict[str, int]
    flagged_left_out: int
    ignored_as_normal: int


@takes(ExportDatasetOptions)
def export_dataset(options: ExportDatasetOptions) -> ExportedDataset:
    """Write the current split for another trainer, with each frame once."""
    workspace, yolo = Workspace(options.workspace), options.format == "yolo"
    with workspace.writing():
        workspace.current_split()
        rows, coco = read_split_rows(workspace.split_file), workspace.coco
    views = workspace.views()
    outputs = export_folder(
        Path(options.out).expanduser(), list(map(Path, workspace.settings.folders()))
    )
    whole = {part: part_of(coco, rows, part) for part in PARTS}
    parts = {part: _with_shapes(own) if yolo else own for part, own in whole.items()}
    written = export_parts(outputs, parts, {}, views, options.track, yolo=yolo)
    return ExportedDataset(
        outputs.folder,
        {part: len(own.images) for part, own in parts.items()},
        sum(len(own.images) for own in whole.values()) - written,
        yolo * sum(bool(frame.ignored) for own in parts.values() for frame in own.images),
    )


def _with_shapes(coco: Coco) -> Coco:
    """An anomalous frame that has only a flag would be taught as background."""
    drawn = {each.image_id for each in coco.annotations if each.anomaly}
    return coco.subset(
        {each.file_name for each in coco.images if not each.anomalous or each.id in drawn}
    )
