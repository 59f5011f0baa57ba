"""Writes what a flight's findings come to: the table, the regions, the map files and the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from cropscout.curation.coco import Category, Coco, Frame
from cropscout.curation.common.files import write_json
from cropscout.curation.common.tables import write_table
from cropscout.curation.common.text import count, some
from cropscout.curation.geo.map_files import MapSpot, write_geojson, write_kml
from cropscout.curation.geo.spots import Spot
from cropscout.pipelines.prediction.geolocate import locate
from cropscout.pipelines.prediction.journal import (
    FRAMES,
    GEOJSON,
    KML,
    REGIONS,
    TABLE,
    Finding,
    OutFolder,
)
from cropscout.pipelines.prediction.report import write_flight_report
from cropscout.pipelines.store.runs import Run


class Prediction(NamedTuple):
    """A frame that could not be scored has a `problem`, and no score or verdict."""

    file_name: str
    score: float | None = None
    anomalous: bool | None = None
    problem: str = ""


@dataclass(frozen=True)
class Predicted:
    """`notices` say what limits these results. `drafts` counts the LabelMe files that are new."""

    run: Run
    file: Path
    predictions: list[Prediction]
    spots: list[MapSpot]
    notices: list[str]
    drafts: int | None = None


def publish(run: Run, source: Path, out: OutFolder, findings: Sequence[Finding]) -> Predicted:
    predictions = [
        Prediction(each.file_name, each.score, each.anomalous, each.problem) for each in findings
    ]
    write_table(file := out.folder / TABLE, Prediction._fields, predictions)
    _write_regions(out.folder, findings, run.settings.label)
    spots = locate(findings, out)
    ranked = [_for_map(rank, spot, findings) for rank, spot in enumerate(spots, 1)]
    notices = [*_about_frames(findings), *_about_places(findings, spots)]
    write_geojson(out.folder / GEOJSON, ranked, notices)
    write_kml(out.folder / KML, ranked, notices)
    regions = [spot.sightings[0].region for spot in spots]
    write_flight_report(
        out, source, run, findings, list(zip(ranked, regions, strict=True)), notices
    )
    return Predicted(run, file, predictions, ranked, notices)


def _write_regions(folder: Path, findings: Sequence[Finding], label: str) -> None:
    """COCO results, and the data set that gives their image ids a meaning."""
    frames, results = list[Frame](), []
    for finding in findings:
        if finding.frame:
            frames.append(
                replace(finding.frame, id=len(frames) + 1, second_view=None, second_view_at=None)
            )
            for region in finding.regions:
                xs, ys = region.outline[::2], region.outline[1::2]
                box = [min(xs), min(ys), round(max(xs) - min(xs), 1), round(max(ys) - min(ys), 1)]
                results.append(
                    {
                        "image_id": len(frames),
                        "category_id": 1,
                        "segmentation": [region.outline],
                        "bbox": box,
                        "score": region.score,
                    }
                )
    write_json(folder / FRAMES, Coco(categories=[Category(1, label)], images=frames), indent=False)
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
