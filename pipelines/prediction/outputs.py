"""Writes what a flight's findings come to: the table, the regions, the map files and the page."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace

from cropscout.curation.coco import Category, Coco, Frame
from cropscout.curation.common.files import file_digest, write_json
from cropscout.curation.common.outputs import Update
from cropscout.curation.common.parallel import Track
from cropscout.curation.common.tables import write_table
from cropscout.curation.geo.earth import Plane
from cropscout.curation.geo.map_files import MapSpot, write_kml
from cropscout.curation.geo.vectors import polygons_in, write_geojson
from cropscout.curation.screening.issues import by_frame
from cropscout.curation.screening.outliers import Reference, issues_against
from cropscout.pipelines.features.regions import label_and_cover
from cropscout.pipelines.prediction.areas import Area, areas_of
from cropscout.pipelines.prediction.field_map import FieldMap, map_field
from cropscout.pipelines.prediction.geolocate import Place, locate
from cropscout.pipelines.prediction.journal import HEAT, Finding
from cropscout.pipelines.prediction.notices import about_frames, about_places
from cropscout.pipelines.prediction.out_folder import (
    AREAS,
    FRAMES,
    GEOJSON,
    HEAT_MAPS,
    KML,
    PATCHES,
    PRESCRIPTION,
    REGIONS,
    SEEN,
    TABLE,
    OutFolder,
    heat_map_name,
)
from cropscout.pipelines.prediction.report import Page, write_flight_report
from cropscout.pipelines.store.runs import REPORT, Run


class Prediction(NamedTuple):
    """A frame with a `problem` is never called normal. It has no score if it could not be read.

    `label` is the class with the largest area, and `cover` the share of the frame that is outlined.
    """

    file_name: str
    score: float | None = None
    anomalous: bool | None = None
    problem: str = ""
    label: str = ""
    cover: float | None = None


@dataclass(frozen=True)
class Predicted:
    """`notices` say what limits these results. `drafts` counts the LabelMe files that are new.

    `seen_m2` is the ground on the map, counted once.
    """

    run: Run
    file: Path
    predictions: list[Prediction]
    spots: list[MapSpot]
    notices: list[str]
    areas: list[Area]
    seen_m2: float
    drafts: int | None = None
    in_force: Sequence[str] = ()


def publish(
    update: Update,
    run: Run,
    page: Page,
    out: OutFolder,
    findings: Sequence[Finding],
    notices: Sequence[str],
    track: Track,
) -> Predicted:
    findings, classes = _screened(run, findings), run.settings.classes
    predictions = list(map(_prediction, findings))
    write_table(update.path(TABLE), Prediction._fields, predictions)
    _write_regions(update.folder, findings, classes)
    _write_heat_maps(update, out, findings)

    placed = [each for each in findings if each.frame and each.frame.placed]
    field = map_field(update, out, placed, track)
    places = locate(placed, field)
    areas = areas_of(classes, findings, places, field.seen.area)
    notices = [*about_frames(findings), *about_places(findings, placed, field, places), *notices]
    notices += run.settings.cautions
    write_table(update.path(AREAS), Area._fields, areas)
    _write_maps(update, field, places, notices)
    if (out.folder / PRESCRIPTION).exists() and not update.has(
        PATCHES, file_digest(update.folder / PATCHES)
    ):
        notices.append("The spray map is older than these results. Run curate prescribe again.")
    write_flight_report(
        update.path(REPORT), page, out, run, findings, field, places, areas, notices
    )
    spots = [each.spot for each in places]
    return Predicted(run, out.folder / TABLE, predictions, spots, notices, areas, field.seen.area)


def _write_maps(
    update: Update, field: FieldMap, places: Sequence[Place], notices: Sequence[str]
) -> None:
    spots, patches = [each.spot for each in places], [each for each in places if each.patch]
    points = shapely.points(
        np.reshape([(each.longitude, each.latitude) for each in spots], (-1, 2))
    )
    write_geojson(update.path(GEOJSON), points, map(MapSpot._asdict, spots), notices)
    write_kml(update.path(KML), spots, notices)
    plane, names = Plane(field.epsg), ("label", "area_m2", "score", "rank", "uncertainty_m")
    write_geojson(
        update.path(PATCHES),
        plane.degrees(np.array([each.patch for each in patches], object)),
        ({name: getattr(each.spot, name) for name in names} for each in patches),
        notices,
    )
    checked, poor = polygons_in(field.checked), polygons_in(field.seen - field.checked)
    seen = np.concatenate([checked, poor])
    columns = (
        {"area_m2": round(each.area, 1), "checked": at < len(checked)}
        for at, each in enumerate(seen)
    )
    write_geojson(update.path(SEEN), plane.degrees(seen), columns)


def _prediction(finding: Finding) -> Prediction:
    row = Prediction(finding.file_name, finding.score, finding.anomalous, finding.problem)
    if not finding.frame or finding.anomalous is None:
        return row
    label, cover = label_and_cover(finding.regions, finding.frame.size_wh)
    return row._replace(label=label, cover=cover)


def _screened(run: Run, findings: Sequence[Finding]) -> list[Finding]:
    """A low score says nothing of a frame that is too dark, blurred or small to show an anomaly."""
    measures = {each.file_name: each.quality for each in findings if each.quality}
    frames = [each.frame for each in findings if each.frame and each.quality]
    reference = msgspec.json.decode(run.settings.training_frames, type=Reference | None)
    issues = by_frame(issues_against(reference, frames, measures))
    return [
        replace(each, problem=f"{own[0].kind}: {own[0].detail}", anomalous=each.anomalous or None)
        if (own := issues[each.file_name])
        else each
        for each in findings
    ]


def _write_heat_maps(update: Update, out: OutFolder, findings: Sequence[Finding]) -> None:
    wanted = {heat_map_name(each.file_name): each for each in findings if each.heat_digest}
    update.removed |= {
        name for name in update.recorded if name.startswith(f"{HEAT_MAPS}/")
    } - wanted.keys()
    for name, finding in wanted.items():
        if not update.has(name, finding.heat_digest):
            with suppress(FileNotFoundError):
                shutil.copyfile(out.picture(finding.key, HEAT), update.path(name))


def _write_regions(folder: Path, findings: Sequence[Finding], classes: Sequence[str]) -> None:
    """COCO results, and the data set that gives their image ids a meaning."""
    frames, results = list[Frame](), []
    ids = {name: number for number, name in enumerate(classes, 1)}
    for finding in findings:
        if finding.frame:
            frames.append(
                replace(
                    finding.frame,
                    id=len(frames) + 1,
                    second_view=None,
                    second_view_at=None,
                    earlier_fingerprints=[],
                )
            )
            for region in finding.regions:
                left, top, right, bottom = region.bounds
                box = [left, top, round(right - left, 1), round(bottom - top, 1)]
                results.append(
                    {
                        "image_id": len(frames),
                        "category_id": ids.setdefault(region.label, len(ids) + 1),
                        "segmentation": [region.outline],
                        "bbox": box,
                        "score": region.score,
                    }
                )
    categories = [Category(number, name) for name, number in ids.items()]
    write_json(folder / FRAMES, Coco(categories=categories, images=frames), indent=False)
    write_json(folder / REGIONS, results, indent=False)
