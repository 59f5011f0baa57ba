"""Spots as GeoJSON (RFC 7946) and as KML."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from cropscout.curation.common.files import replacing, write_json
from cropscout.curation.geo.earth import beyond

MOST_CIRCLES = 200  # a phone's map app slows down on thousands
_KML = "http://www.opengis.net/kml/2.2"


class MapSpot(NamedTuple):
    """`position` is `projected`, or `camera` where only the camera's own place is known."""

    rank: int
    latitude: float
    longitude: float
    score: float
    uncertainty_m: float
    size_m: float | None
    position: str
    sightings: int
    frames: list[str]
    label: str
    area_m2: float | None

    def in_words(self) -> str:
        if self.position == "camera":
            return f"The camera was here. The spot is within about {self.uncertainty_m:.0f} m."
        size = f"{self.size_m:.0f}" if (self.size_m or 0) >= 10 else f"{self.size_m:.1f}"
        return f"About {size} m across, and within {self.uncertainty_m:.0f} m of this position."


def write_geojson(path: Path, spots: Sequence[MapSpot], notices: Sequence[str]) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [spot.longitude, spot.latitude]},
            "properties": spot._asdict(),
        }
        for spot in spots
    ]
    content = {"type": "FeatureCollection", "description": " ".join(notices), "features": features}
    write_json(path, content, indent=False)


def write_kml(path: Path, spots: Sequence[MapSpot], notices: Sequence[str]) -> None:
    root = ElementTree.Element("kml", xmlns=_KML)
    document = _add(root, "Document", name="Anomalies", description=_as_text(" ".join(notices)))
    style = ElementTree.SubElement(document, "Style", id="within")
    _add(style, "LineStyle", color="ffc800ff", width="2")
    points, circles = (_add(document, "Folder", name=name) for name in ("Spots", "Uncertainty"))
    for spot in spots:
        words = f"{spot.label}, score {spot.score:.2f}. {spot.in_words()} "
        words += f"Seen in {', '.join(spot.frames)}."
        mark = _add(points, "Placemark", name=f"Spot {spot.rank}", description=_as_text(words))
        data = _add(mark, "ExtendedData")
        for name in ("label", "area_m2", "score", "uncertainty_m", "position"):
            if (value := getattr(spot, name)) is not None:
                _add(data, "Data", value=_as_text(str(value))).set("name", name)
        _add(mark, "Point", coordinates=f"{spot.longitude},{spot.latitude}")
    for spot in spots[:MOST_CIRCLES]:
        around = beyond(spot.longitude, spot.latitude, np.linspace(0, 360, 25), spot.uncertainty_m)
        ring = " ".join(map("{:.7f},{:.7f}".format, *around))
        mark = _add(circles, "Placemark", name=f"Around spot {spot.rank}", styleUrl="#within")
        _add(mark, "LineString", tessellate="1", coordinates=ring)
    with replacing(path) as temporary:
        ElementTree.ElementTree(root).write(temporary, "utf-8", xml_declaration=True)


def _add(parent: ElementTree.Element, tag: str, **children: str) -> ElementTree.Element:
    element = ElementTree.SubElement(parent, tag)
    for name, text in children.items():
        ElementTree.SubElement(element, name).text = text
    return element


def _as_text(words: str) -> str:
    """Map apps read a description as HTML, and XML cannot hold a control character."""
    return html.escape("".join(each if each.isprintable() else ascii(each)[1:-1] for each in words))
