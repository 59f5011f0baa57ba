"""The page that tells someone in the field what was found, how much, and where."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import shapely

from cropscout.curation.common.text import percent
from cropscout.curation.geo.earth import Plane
from cropscout.curation.geo.uncertainty import gps_error
from cropscout.curation.images.overlays import as_uri
from cropscout.pipelines.features.regions import label_and_cover
from cropscout.pipelines.prediction.areas import Area
from cropscout.pipelines.prediction.field_map import FieldMap
from cropscout.pipelines.prediction.geolocate import Place
from cropscout.pipelines.prediction.journal import Finding
from cropscout.pipelines.prediction.out_folder import OutFolder, heat_map_name
from cropscout.pipelines.reports.html import write_page
from cropscout.pipelines.store.runs import Run

MOST_PLACES, MOST_CROPS, MOST_PROBLEMS = 30_000, 600, 500
FIRST_CARDS = 12  # are in the page itself, for a preview that runs no scripts
LIKE_THE_BEST = 4  # of a place's regions may lend it their crop
COLOURS = ("#ff2bd6", "#ffe000", "#00e5ff", "#ff7a1a", "#a88bff", "#ffffff", "#ff4040", "#4080ff")


class Page(NamedTuple):
    """A `live` one is being watched, and reloads itself."""

    source: Path
    live: bool = False


def write_flight_report(
    path: Path,
    page: Page,
    out: OutFolder,
    run: Run,
    findings: Sequence[Finding],
    field: FieldMap,
    places: Sequence[Place],
    areas: Sequence[Area],
    notices: Sequence[str],
) -> None:
    shown = sorted(
        places, key=lambda each: (bool(each.patch), each.spot.area_m2 or 0), reverse=True
    )
    if len(shown) > MOST_PLACES:
        notices = [
            *notices,
            f"This page has the {MOST_PLACES:,} largest places. The map files have all.",
        ]
        shown = shown[:MOST_PLACES]
    unplaced = [each for each in findings if each.regions and each.frame and not each.frame.placed]
    unplaced.sort(key=lambda each: -(each.score or 0))
    crops = _Crops(out, MOST_CROPS // (1 + bool(shown and unplaced)))
    cards = [_place_card(each, crops) for each in shown]
    crops = _Crops(out, MOST_CROPS // (1 + bool(shown and unplaced)))
    frame_cards = [_frame_card(each, crops) for each in unplaced]
    labels = dict.fromkeys([*(each.label for each in areas), *(each.spot.label for each in shown)])
    problems = [each for each in findings if each.anomalous is None]
    aligned = field.alignment.among(field.fused)
    errors = aligned.error[(aligned.together > 1) & (aligned.error > 0)]
    write_page(
        path,
        "flight.html",
        title=page.source.resolve().name,
        live=page.live,
        time=datetime.fromtimestamp(max([0, *(each.time_ns for each in findings)]) / 1e9),
        run=run.folder.resolve().name,
        threshold=run.settings.threshold,
        scored=len(findings) - len(problems),
        anomalous=sum(bool(each.anomalous) for each in findings),
        notices=notices,
        areas=areas,
        seen=field.seen.area,
        colours={label: COLOURS[at % len(COLOURS)] for at, label in enumerate(labels)},
        agreement=np.median(errors) if len(errors) else None,
        gps=np.median(gps_error(aligned)) if field.fused else None,
        map=_map(field, shown, cards),
        lists={"places": cards, "pictures": frame_cards},
        first=FIRST_CARDS,
        problem_count=len(problems),
        problems=problems[:MOST_PROBLEMS],
    )


class _Crops:
    """Hands out a limited number, so that a phone can hold the page."""

    def __init__(self, out: OutFolder, most: int) -> None:
        self._out, self._left = out, most

    def first(self, regions: Sequence[tuple[str, int]]) -> str:
        for key, index in regions if self._left else ():
            with suppress(OSError):  # only a frame's largest regions have one
                jpeg = self._out.picture(key, index).read_bytes()
                self._left -= 1
                return as_uri(jpeg)
        return ""


def _place_card(place: Place, crops: _Crops) -> dict[str, Any]:
    spot = place.spot
    words = spot.in_words() + (
        " It is not in the areas." if spot.area_m2 and not place.patch else ""
    )
    return {
        "title": f"No. {spot.rank}",
        "label": spot.label,
        "words": f"{words} Score {spot.score:.2f}.",
        "picture": crops.first(place.regions[: min(LIKE_THE_BEST, spot.sightings)]),
        "frame": spot.frames[0],
        "link": _link(spot.frames[0]),
        "at": f"{spot.latitude:.7f},{spot.longitude:.7f}",
    }


def _frame_card(finding: Finding, crops: _Crops) -> dict[str, Any]:
    label, cover = label_and_cover(
        finding.regions, finding.frame.size_wh if finding.frame else (1, 1)
    )
    own = sorted(
        enumerate(finding.regions), key=lambda each: (each[1].label != label, -each[1].area)
    )
    return {
        "title": "",
        "label": label,
        "words": f"Covers {percent(100 * cover)} of the picture. Score {finding.score:.2f}.",
        "picture": crops.first([(finding.key, index) for index, _ in own]),
        "frame": finding.file_name,
        "link": _link(finding.file_name),
        "at": "",
    }


def _link(file_name: str) -> str:
    return quote(heat_map_name(file_name))


def _map(
    field: FieldMap, places: Sequence[Place], cards: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """In metres from its middle. Each card gets its position, and any outline."""
    if not places and not field.overlays:
        return None
    longitudes, latitudes = np.reshape(
        [(each.spot.longitude, each.spot.latitude) for each in places], (-1, 2)
    ).T
    plane = Plane(field.epsg) if field.overlays else Plane.around(longitudes[0], latitudes[0])
    points = plane.metres(longitudes, latitudes)
    boxes = np.reshape([each.bounds for each in field.overlays], (-1, 2, 2))
    origin = boxes[0, 0] if len(boxes) else points[0]

    def rings(shape: Any) -> list[list[float]]:
        found = shapely.get_rings(shapely.get_parts(shapely.simplify(shape, 0.7 * field.cell)))
        return [
            (shapely.get_coordinates(each)[:-1] - origin).round(3).ravel().tolist()
            for each in found
        ]

    for card, place, point in zip(cards, places, (points - origin).round(3), strict=True):
        card["xy"] = point.tolist() if np.isfinite(point).all() else None
        card["rings"] = rings(place.patch) if place.patch else []
    return {
        "overlays": [
            {"bounds": (box - origin)[:, ::-1].tolist(), "picture": as_uri(each.webp, "webp")}
            for box, each in zip(boxes, field.overlays, strict=True)
        ],
        "area": field.seen.area,
        "seen": rings(field.checked),
    }
