"""Frames as a FiftyOne data set.

Importing this module loads FiftyOne, which must already have been pointed at a private database.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import fiftyone as fo
import numpy as np

from curation.coco import Annotation, Coco, Frame
from curation.flags import Flag, by_frame
from curation.suspects import heat_map_file

TO_DO = "to do"
_CLASS_NAMES = {True: "anomalous", False: "normal", None: "undecided"}
_RED, _GREEN, _BLUE, _GREY = "#e53935", "#2e7d32", "#1e88e5", "#546e7a"


def build_dataset(
    coco: Coco,
    flags: Sequence[Flag],
    media: Mapping[int, tuple[Path, Path]],
    decisions_file: Path,
    cache: Path,
    twins: Sequence[str] = (),
) -> fo.Dataset:
    """`media` has each frame's picture for the viewer and its thumbnail for the grid, by id."""
    categories = {category.id: category.name for category in coco.categories}
    annotations, own_flags = coco.annotations_by_frame(), by_frame(flags)
    order = {name: index for index, name in enumerate(own_flags)}
    samples = {}
    for frame in sorted(coco.images, key=lambda each: order.get(each.file_name, len(order))):
        picture, thumbnail = media[frame.id]
        kinds = [flag.flag for flag in own_flags[frame.file_name]]
        outlines = [_outline(each, categories, frame) for each in annotations[frame.id]]
        sample = samples[frame.file_name] = fo.Sample(
            filepath=str(picture),
            metadata=fo.ImageMetadata(width=frame.width, height=frame.height),
            thumbnail=str(thumbnail),
            file_name=frame.file_name,
            flags=kinds,
            reason=" | ".join(flag.detail for flag in own_flags[frame.file_name]),
            labelled_as=_CLASS_NAMES[frame.anomalous],
            decided=[],
            to_do=bool(kinds),
            shapes=fo.Polylines(polylines=outlines),
        )
        if "suspect_label" in kinds and (heat := heat_map_file(cache, frame)).exists():
            sample["heat_map"] = fo.Heatmap(map_path=str(heat), range=[0, 255])

    dataset = fo.Dataset("cropscout")
    for name in ("flags", "decided"):
        dataset.add_sample_field(name, fo.ListField, subfield=fo.StringField)
    dataset.add_sample_field("heat_map", fo.EmbeddedDocumentField, embedded_doc_type=fo.Heatmap)
    dataset.add_samples(samples.values(), dynamic=True, progress=False)
    dataset.info = {"decisions_file": str(decisions_file.resolve()), "twins": list(twins)}
    _arrange(dataset, coco)

    dataset.save_view(TO_DO, dataset.match({"to_do": True}))
    for kind in sorted({flag.flag for flag in flags}):
        # In the flags' own order: duplicates side by side, and suspects by rank.
        ids = [samples[flag.file_name].id for flag in flags if flag.flag == kind]
        dataset.save_view(kind, dataset.select(ids, ordered=True))
    return dataset


def _arrange(dataset: fo.Dataset, coco: Coco) -> None:
    anomaly_ids = {each.category_id for each in coco.annotations if each.anomaly}
    anomalies = {each.name for each in coco.categories if each.id in anomaly_ids}
    others = [each.name for each in coco.categories if each.id not in anomaly_ids]
    config, group = dataset.app_config, fo.SidebarGroupDocument
    shown = ["decided", "labelled_as", "flags", "reason", "shapes", "heat_map"]
    config.media_fields = ["filepath", "thumbnail"]
    config.grid_media_field = "thumbnail"
    config.active_fields = fo.core.odm.dataset.ActiveFields(paths=shown, exclude=False)
    config.sidebar_groups = [
        group(name="review", paths=["file_name", *shown, "to_do"]),
        group(name="tags", paths=["tags", "_label_tags"]),
        group(name="metadata", paths=["metadata.width", "metadata.height"], expanded=False),
        group(name="primitives", paths=["filepath", "thumbnail"], expanded=False),
    ]
    red = [{"value": word, "color": _RED} for word in sorted({"drop", "anomalous", *anomalies})]
    green = [{"value": word, "color": _GREEN} for word in ("keep", "normal")]
    config.color_scheme = fo.ColorScheme(
        color_by="value",
        color_pool=[_GREY],
        opacity=0.6,
        fields=[
            {"path": "decided", "valueColors": red + green},
            {
                "path": "shapes",
                "colorByAttribute": "name",
                "valueColors": red + [{"value": name, "color": _BLUE} for name in others],
            },
        ],
    )
    dataset.save()


def _outline(annotation: Annotation, categories: Mapping[int, str], frame: Frame) -> fo.Polyline:
    rings = [np.reshape(polygon, (-1, 2)) / frame.size_wh for polygon in annotation.polygons()]
    points = [ring.tolist() for ring in rings]
    # As a `label`, the name would be printed over a small weed. The tooltip shows it.
    return fo.Polyline(name=categories[annotation.category_id], points=points, closed=True)
