"""Writes what a flight's findings come to: the table, the regions, the map files and the page."""

import math
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cropscout.curation.coco import Category, Coco, Frame
from cropscout.curation.common.files import write_json
from cropscout.curation.common.outputs import Update
from cropscout.curation.common.tables import write_table
from cropscout.curation.common.text import count, some
from cropscout.curation.geo.map_files import MapSpot, write_geojson, write_kml
from cropscout.curation.geo.spots import Spot
from cropscout.curation.screening.issues import by_frame
from cropscout.curation.screening.outliers import Reference, issues_against
from cropscout.pipelines.features.regions import label_and_cover
from cropscout.pipelines.prediction.geolocate import locate
from cropscout.pipelines.prediction.journal import HEAT, Finding
from cropscout.pipelines.prediction.out_folder import (
    FRAMES,
    GEOJSON,
    HEAT_MAPS,
    KML,
    REGIONS,
    TABLE,
    OutFolder,
    heat_map_name,
)
from cropscout.pipelines.prediction.report import write_flight_report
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
    """`notices` say what limits these results. `drafts` counts the LabelMe files that are new."""

    run: Run
    file: Path
    predictions: list[Prediction]
    spots: list[MapSpot]
    notices: list[str]
    drafts: int | None = None
    in_force: Sequence[str] = ()


def publish(
    update: Update,
    run: Run,
    source: Path,
    out: OutFolder,
    findings: Sequence[Finding],
    notices: Sequence[str],
) -> Predicted:
    findings = _screened(run, findings)
    predictions = list(map(_prediction, findings))
    write_table(update.path(TABLE), Prediction._fields, predictions)
    _write_regions(update.folder, findings, run.settings.classes)
    _write_heat_maps(update, out, findings)
    spots = locate(findings, out)
    ranked = [_for_map(rank, spot, findings) for rank, spot in enumerate(spots, 1)]
    notices = [*_about_frames(findings), *_about_places(findings, spots), *notices]
    notices += run.settings.cautions
    write_geojson(update.path(GEOJSON), ranked, notices)
    write_kml(update.path(KML), ranked, notices)
    regions = [spot.sightings[0].region for spot in spots]
    write_flight_report(
        update.path(REPORT),
        out,
        source,
        run,
        findings,
        list(zip(ranked, regions, strict=True)),
        notices,
    )
    return Predicted(run, out.folder / TABLE, predictions, ranked, notices)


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
        written = update.recorded.get(name)
        if not (written and written.digest == finding.heat_digest and (out.folder / name).exists()):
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
                xs, ys = region.outline[::2], region.outline[1::2]
                box = [min(xs), min(ys), round(max(xs) - min(xs), 1), round(max(ys) - min(ys), 1)]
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


def _for_map(rank: int, spot: Spot, findings: Sequence[Finding]) -> MapSpot:
    best = spot.sightings[0]
    return MapSpot(
        rank,
        round(spot.latitude, 7),
        round(spot.longitude, 7),
        best.score,
        round(spot.uncertainty, 1),
        round(2 * best.radius, 2) if best.projected else None,
        "projected" if best.projected else "camera",
        len(spot.sightings),
        [findings[each.frame].file_name for each in spot.sightings],
        findings[best.frame].regions[best.region].label,
        float(f"{math.pi * best.radius**2:.3g}") if best.projected else None,
    )


def _about_frames(findings: Sequence[Finding]) -> Iterator[str]:
    scored, flights = [each for each in findings if each.frame], defaultdict(list)
    for finding in scored:
        flights[finding.file_name.rpartition("/")[0]].append(finding.novelty)
    if novel := [name for name, own in flights.items() if median(own) > 1]:
        which = (
            "These frames"
            if len(novel) == len(flights)
            else f"The frames in {some(name or 'the top folder' for name in novel)}"
        )
        yield (
            f"{which} look unlike anything that the model was trained on, so do not rely on their "
            "scores. Label some of them, and train again."
        )
    if unsure := sum(each.anomalous is None for each in scored):
        yield f"Too poor a picture to be called normal, so check by eye: {count(unsure, 'frame')}."
    if factors := [each.rescaling for each in scored if each.rescaling != 1]:
        yield (
            f"Taken at another height or with another lens than in training, and rescaled by about "
            f"{median(factors):.2f} to match: {count(len(factors), 'frame')}."
        )
    unregistered = [each.file_name for each in scored if each.frame and each.frame.unregistered]
    if unregistered:
        yield f"Second views that could not be registered were stretched: {some(unregistered)}."


def _about_places(findings: Sequence[Finding], spots: Sequence[Spot]) -> Iterator[str]:
    seen = [each for spot in spots for each in spot.sightings]
    anomalous = sum(bool(each.regions) for each in findings)
    if unplaced := anomalous - len({each.frame for each in seen}):
        yield f"Not on the map, for lack of a GPS position: {count(unplaced, 'anomalous frame')}."
    if cameras := sum(not each.projected for each in seen):
        yield (
            f"Only the camera's position is known for {count(cameras, 'spot')}: the frame has no "
            "height above ground or no heading, or it looks at the horizon."
        )
