"""The process that shows predictions in the FiftyOne App, until its standard input closes."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from curation.coco import Coco
from curation.database import LOOPBACK, private_fiftyone
from curation.files import read_json
from curation.previews import make_previews
from curation.tables import read_table
from curation.views import Views
from pipelines.app import invite, parent_has_gone
from pipelines.console import run_politely, track
from pipelines.findings import FRAMES, REGIONS, TABLE, OutFolder
from pipelines.runs import find_run
from pipelines.workspace import Workspace


def serve(port: int, source: Path, out: OutFolder, run: str) -> None:
    stop = parent_has_gone()
    views = Views(source.resolve(), None, find_run(Workspace(run), run).settings.value_ranges)
    with tempfile.TemporaryDirectory() as scratch, private_fiftyone(Path(scratch)) as fiftyone:
        dataset = build_dataset(fiftyone, views, out, Path(scratch))
        session = fiftyone.launch_app(dataset, address=LOOPBACK, port=port, remote=True)
        try:
            invite(port)
            stop.wait()
        finally:
            session.close()


def build_dataset(fo: Any, views: Views, out: OutFolder, cache: Path) -> Any:
    """The highest scores first, with their regions."""
    frames = read_json(out.folder / FRAMES, Coco).images
    table = read_table(out.folder / TABLE, ["file_name", "score", "anomalous"])
    rows = {row["file_name"]: row for row in table.rows.values()}
    regions: dict[int, list[dict[str, Any]]] = {frame.id: [] for frame in frames}
    for region in read_json(out.folder / REGIONS, list[dict[str, Any]]):
        regions[region["image_id"]].append(region)
    samples = []
    for frame, (picture, thumbnail) in track(
        make_previews(frames, views, cache), "Preparing pictures", len(frames)
    ):
        row = rows[frame.file_name]
        outlines = [
            fo.Polyline(
                points=[(np.reshape(each["segmentation"], (-1, 2)) / frame.size_wh).tolist()],
                closed=True,
                score=each["score"],
            )
            for each in regions[frame.id]
        ]
        samples.append(
            fo.Sample(
                filepath=str(picture),
                metadata=fo.ImageMetadata(width=frame.width, height=frame.height),
                thumbnail=str(thumbnail),
                file_name=frame.file_name,
                score=float(row["score"]),
                verdict="anomalous" if row["anomalous"] == "true" else "normal",
                regions=fo.Polylines(polylines=outlines),
            )
        )
    dataset = fo.Dataset("predictions")
    dataset.add_samples(sorted(samples, key=lambda each: -each.score), dynamic=True, progress=False)
    config = dataset.app_config
    config.media_fields, config.grid_media_field = ["filepath", "thumbnail"], "thumbnail"
    config.active_fields = fo.core.odm.dataset.ActiveFields(
        paths=["verdict", "score", "regions"], exclude=False
    )
    config.color_scheme = fo.ColorScheme(
        color_pool=["#546e7a"], fields=[{"path": "regions", "fieldColor": "#ff00c8"}]
    )
    dataset.save()
    return dataset


if __name__ == "__main__":
    run_politely(
        lambda: serve(
            int(sys.argv[1]), Path(sys.argv[2]), OutFolder(Path(sys.argv[3])), sys.argv[4]
        )
    )
