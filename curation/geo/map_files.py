"""Spots as KML, for a phone's map app."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from cropscout.curation.common.files import replacing
from cropscout.curation.common.text import area_in_words, printable
from cropscout.curation.geo.earth import beyond

MOST_POINTS, MOST_CIRCLES = 10_000, 200  # a phone's map app slows down on more
_FIELDS = {"label": "string", "position": "string"} | dict.fromkeys(
    ["area_m2", "score", "uncertainty_m"], "double"
)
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
        return f"{area_in_words(self.area_m2 or 0)}, within {self.uncertainty_m:g} m of here."


def write_kml(path: Path, spots: Sequence[MapSpot], notices: Sequence[str]) -> None:
    root = ElementTree.Element("kml", xmlns=_KML)
    if len(spots) > MOST_POINTS:
        notices = [f"These are the likeliest {MOST_POINTS:,} of {len(spots):,} spots.", *notices]
    document = _add(root, "Document", name="Anomalies", description=_as_text(" ".join(notices)))
    style = ElementTree.SubElement(document, "Style", id="within")
    _add(style, "LineStyle", color="ffc800ff", width="2")
    schema = ElementTree.SubElement(document, "Schema", name="Spots", id="spot")
    for name, kind in _FIELDS.items():
        ElementTree.SubElement(schema, "SimpleField", name=name, type=kind)
    points, circles = (_add(document, "Folder", name=name) for name in ("Spots", "Uncertainty"))
    for spot in spots[:MOST_POINTS]:
        words = f"{spot.label}, score {spot.score:.2f}. {spot.in_words()} "
        words += f"Seen in {', '.join(spot.frames)}."
        mark = _add(points, "Placemark", name=f"Spot {spot.rank}", description=_as_text(words))
        data = ElementTree.SubElement(_add(mark, "ExtendedData"), "SchemaData", schemaUrl="#spot")
        for name in _FIELDS:
            if (value := getattr(spot, name)) is not None:
                ElementTree.SubElement(data, "SimpleData", name=name).text = printable(str(value))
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
    """Map apps read a description as HTML."""
    return html.escape(printable(words), quote=False)
