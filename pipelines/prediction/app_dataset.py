"""Predictions as a FiftyOne data set. FiftyOne must already have its private database."""

from pathlib import Path
from typing import Any

import fiftyone as fo

from cropscout.curation.app.samples import polyline_of, sample_of, show_fields
from cropscout.curation.coco import Coco
from cropscout.curation.common.files import read_json
from cropscout.curation.common.tables import read_table
from cropscout.curation.images.thumbnails import make_previews
from cropscout.curation.images.views import Views
from cropscout.pipelines.console import track
from cropscout.pipelines.prediction.out_folder import FRAMES, REGIONS, TABLE, OutFolder


def build_dataset(views: Views, out: OutFolder, cache: Path) -> fo.Dataset:
    """The highest scores first, with their regions."""
    coco = read_json(out.folder / FRAMES, Coco)
    frames, labels = coco.images, {each.id: each.name for each in coco.categories}
    table = read_table(out.folder / TABLE, ["file_name", "score", "anomalous"])
    rows = {row["file_name"]: row for row in table.rows.values()}
    regions: dict[int, list[dict[str, Any]]] = {frame.id: [] for frame in frames}
    for region in read_json(out.folder / REGIONS, list[dict[str, Any]]):
        regions[region["image_id"]].append(region)
    samples = []
    for frame, media in track(
        make_previews(frames, views, cache), "Preparing pictures", len(frames)
    ):
        row = rows[frame.file_name]
        outlines = [
            polyline_of(
                each["segmentation"], frame, label=labels[each["category_id"]], score=each["score"]
            )
            for each in regions[frame.id]
        ]
        samples.append(
            sample_of(
                frame,
                media,
                score=float(row["score"]),
                verdict={"true": "anomalous", "false": "normal"}.get(row["anomalous"], "unsure"),
                regions=fo.Polylines(polylines=outlines),
            )
        )
    dataset = fo.Dataset("predictions")
    dataset.add_samples(sorted(samples, key=lambda each: -each.score), dynamic=True, progress=False)
    pink = [{"path": "regions", "fieldColor": "#ff00c8"}]
    show_fields(dataset, ["verdict", "score", "regions"], fields=pink)
    return dataset
