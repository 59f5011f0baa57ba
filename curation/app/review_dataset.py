"""The frames under review, as a FiftyOne data set.

Importing this module loads FiftyOne, which must already have been pointed at a private database.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import fiftyone as fo

from cropscout.curation.app.samples import polyline_of, sample_of, show_fields
from cropscout.curation.coco import Coco
from cropscout.curation.screening.issues import Issue, by_frame
from cropscout.curation.screening.suspects import heat_map_file

TO_DO = "to do"
_CLASS_NAMES = {True: "anomalous", False: "normal", None: "undecided"}
_RED, _GREEN, _BLUE = "#e53935", "#2e7d32", "#1e88e5"


def build_dataset(
    coco: Coco,
    issues: Sequence[Issue],
    media: Mapping[int, tuple[Path, Path]],
    decisions_file: Path,
    cache: Path,
) -> fo.Dataset:
    """`media` has each frame's picture for the viewer and its thumbnail for the grid, by id."""
    categories = {category.id: category.name for category in coco.categories}
    annotations, own_issues = coco.annotations_by_frame(), by_frame(issues)
    order = {name: index for index, name in enumerate(own_issues)}
    samples = {}
    for frame in sorted(coco.images, key=lambda each: order.get(each.file_name, len(order))):
        kinds = [issue.kind for issue in own_issues[frame.file_name]]
        # As a `label`, the name would be printed over a small weed. The tooltip shows it.
        outlines = [
            polyline_of(each.polygons(), frame, name=categories[each.category_id])
            for each in annotations[frame.id]
        ]
        sample = samples[frame.file_name] = sample_of(
            frame,
            media[frame.id],
            frame_id=frame.id,
            issues=kinds,
            reason=" | ".join(issue.detail for issue in own_issues[frame.file_name]),
            labelled_as=_CLASS_NAMES[frame.anomalous],
            decided=[],
            to_do=bool(kinds),
            shapes=fo.Polylines(polylines=outlines),
        )
        if "suspect_label" in kinds and (heat := heat_map_file(cache, frame)).exists():
            sample["heat_map"] = fo.Heatmap(map_path=str(heat), range=[0, 255])

    dataset = fo.Dataset("cropscout")
    for name in ("issues", "decided"):
        dataset.add_sample_field(name, fo.ListField, subfield=fo.StringField)
    dataset.add_sample_field("heat_map", fo.EmbeddedDocumentField, embedded_doc_type=fo.Heatmap)
    dataset.add_samples(samples.values(), dynamic=True, progress=False)
    dataset.info = {"decisions_file": str(decisions_file.resolve())}
    _arrange(dataset, coco)

    dataset.save_view(TO_DO, dataset.match({"to_do": True}))
    for kind in sorted({issue.kind for issue in issues}):
        # In the issues' own order: duplicates side by side, and suspects by rank.
        ids = [samples[issue.file_name].id for issue in issues if issue.kind == kind]
        dataset.save_view(kind, dataset.select(ids, ordered=True))
    return dataset


def _arrange(dataset: fo.Dataset, coco: Coco) -> None:
    anomaly_ids = {each.category_id for each in coco.annotations if each.anomaly}
    anomalies = {each.name for each in coco.categories if each.id in anomaly_ids}
    others = [each.name for each in coco.categories if each.id not in anomaly_ids]
    config, group = dataset.app_config, fo.SidebarGroupDocument
    shown = ["decided", "labelled_as", "issues", "reason", "shapes", "heat_map"]
    config.sidebar_groups = [
        group(name="review", paths=["file_name", *shown, "to_do"]),
        group(name="tags", paths=["tags", "_label_tags"]),
        group(name="metadata", paths=["metadata.width", "metadata.height"], expanded=False),
        group(name="primitives", paths=["filepath", "thumbnail"], expanded=False),
    ]
    red = [{"value": word, "color": _RED} for word in sorted({"drop", "anomalous", *anomalies})]
    green = [{"value": word, "color": _GREEN} for word in ("keep", "normal")]
    show_fields(
        dataset,
        shown,
        color_by="value",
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
