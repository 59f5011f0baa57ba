"""The page that tells someone in the field where to walk."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cropscout.curation.geo.earth import local_metres
from cropscout.curation.geo.map_files import MapSpot
from cropscout.curation.images.overlays import as_uri
from cropscout.pipelines.prediction.journal import Finding
from cropscout.pipelines.prediction.out_folder import OutFolder
from cropscout.pipelines.reports.html import write_page
from cropscout.pipelines.store.runs import Run

CARDS, MOST_DOTS, MOST_PROBLEMS = 40, 2000, 500
MAP_WIDTH, MAP_HEIGHT, MAP_MARGIN = 1000, 640, 50
Point = tuple[float, float]


class Drawn(NamedTuple):
    """In the picture's own units, of which a metre has `zoom`. `bar` is in metres."""

    tracks: list[list[Point]]
    spots: list[tuple[MapSpot, Point]]
    zoom: float
    bar: float


def write_flight_report(
    path: Path,
    out: OutFolder,
    source: Path,
    run: Run,
    findings: Sequence[Finding],
    spots: Sequence[tuple[MapSpot, int]],
    notices: Sequence[str],
) -> None:
    """Each spot comes with the index of its region in its first frame."""
    placed = {name for spot, _ in spots for name in spot.frames}
    unplaced = [each for each in findings if each.regions and each.file_name not in placed]
    unplaced.sort(key=lambda each: -each.regions[0].score)
    problems = [each for each in findings if each.anomalous is None]
    keys = {each.file_name: each.key for each in findings}
    write_page(
        path,
        "flight.html",
        title=f"Where to look: {source.resolve().name}",
        run=run.folder.resolve().name,
        threshold=run.settings.threshold,
        scored=len(findings) - len(problems),
        anomalous=sum(bool(each.anomalous) for each in findings),
        notices=notices,
        map=_draw(findings, [spot for spot, _ in spots[:MOST_DOTS]]),
        size=(MAP_WIDTH, MAP_HEIGHT),
        spot_count=len(spots),
        spots=[(spot, _crop(out, keys[spot.frames[0]], region)) for spot, region in spots[:CARDS]],
        unplaced_count=len(unplaced),
        unplaced=[(each, _crop(out, each.key, 0)) for each in unplaced[:CARDS]],
        problem_count=len(problems),
        problems=problems[:MOST_PROBLEMS],
    )


def _crop(out: OutFolder, key: str, region: int) -> str:
    with suppress(OSError):  # only a frame's first regions have one
        return as_uri(out.picture(key, region).read_bytes())
    return ""


def _draw(findings: Sequence[Finding], spots: Sequence[MapSpot]) -> Drawn | None:
    flights = defaultdict(list)
    for order, finding in enumerate(findings):
        capture = finding.frame and finding.frame.capture
        if capture and capture.longitude is not None and capture.latitude is not None:
            flight = finding.file_name.rpartition("/")[0], capture.camera
            flights[flight].append((capture.time or "", order, capture.longitude, capture.latitude))
    if not flights:
        return None
    lines = [np.array([shot[2:] for shot in sorted(shots)]) for shots in flights.values()]
    lines.append(np.array([(spot.longitude, spot.latitude) for spot in spots]).reshape(-1, 2))
    points = local_metres(*np.vstack(lines).T) * (1, -1)
    metres = np.split(points, np.cumsum([len(line) for line in lines[:-1]]))
    low, high = points.min(axis=0), points.max(axis=0)
    size = np.array([MAP_WIDTH, MAP_HEIGHT])
    zoom = float(((size - 2 * MAP_MARGIN) / np.maximum(high - low, 30)).min())
    *tracks, places = (
        ((line - (low + high) / 2) * zoom + size / 2).round(1).tolist() for line in metres
    )
    decade = 10 ** math.floor(math.log10(MAP_WIDTH / 5 / zoom))
    bar = max(step * decade for step in (1, 2, 5) if step * decade <= MAP_WIDTH / 5 / zoom)
    return Drawn(tracks, list(zip(spots, places, strict=True)), zoom, bar)
