"""Reads and writes shapes on the Earth, in longitude and latitude."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from msgspec import Raw
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import Transformer

from cropscout.curation.common.errors import UserError
from cropscout.curation.common.files import write_json
from cropscout.curation.geo.earth import WGS84

SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj")


def polygons_in(shapes: Any) -> Any:
    """Each valid polygon by itself. A line that ends where it began encloses one."""
    parts = shapely.get_parts(shapely.get_parts(shapes))
    rings = [shapely.Polygon(each) for each in parts[shapely.is_ring(parts)]]
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid([*parts, *rings])))
    return parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)]


def write_geojson(
    path: Path, shapes: Any, properties: Iterable[Mapping[str, object]], notices: Sequence[str] = ()
) -> None:
    """As RFC 7946 has it."""
    texts = shapely.to_geojson(shapely.orient_polygons(np.array(shapes, object)))
    features = [
        {"type": "Feature", "geometry": Raw(text), "properties": own}
        for text, own in zip(texts, properties, strict=True)
    ]
    content = {"type": "FeatureCollection", "description": " ".join(notices), "features": features}
    write_json(path, content, indent=False)


def write_shapefile(path: Path, polygons: Any, columns: Mapping[str, Any]) -> None:
    """Its date is fixed, so that the same map is the same file."""
    pyogrio.raw.write(
        path,
        shapely.to_wkb(polygons),
        list(map(np.asarray, columns.values())),
        list(columns),
        geometry_type="Polygon",
        crs=f"EPSG:{WGS84}",
        layer_options={"DBF_DATE_LAST_UPDATE": "2000-01-01"},
    )
    path.with_suffix(".cpg").unlink(missing_ok=True)


def read_shapes(path: Path, columns: Sequence[str] = ()) -> tuple[Any, dict[str, list[Any]]]:
    """Those of all layers, with these columns. A value that is not there is None."""
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    shapes, values = [], {name: list[Any]() for name in columns}
    try:
        with warnings.catch_warnings(action="ignore"):
            for layer, (_, kind) in enumerate(pyogrio.list_layers(path)):
                if kind:
                    meta, _, own, fields = pyogrio.raw.read(path, layer, force_2d=True)
                    shapes += list(_in_degrees(path, shapely.from_wkb(own, "fix"), meta["crs"]))
                    found = dict(zip(meta["fields"], fields, strict=True))
                    for name in columns:
                        values[name] += list(found.get(name, [None] * len(own)))
    except (DataSourceError, DataLayerError, UnicodeError) as error:
        raise UserError(
            f"{path} cannot be read as a shapefile, GeoJSON, GeoPackage or KML: "
            + str(error).partition("; It might help")[0]
        ) from error
    if None in shapes:
        raise UserError(
            f"{path}: feature {shapes.index(None) + 1} has no shape that can be read. "
            "Draw it again, or delete it."
        )
    return np.array(shapes, object), values


def _in_degrees(path: Path, shapes: Any, crs: str | None) -> Any:
    transformer = Transformer.from_crs(crs or WGS84, WGS84, always_xy=True)
    shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(shapes)) <= (180, 90)).all():
        raise UserError(
            f"{path} does not say truly which coordinate system it is in. A shapefile needs its "
            ".prj beside it, and GeoJSON has longitude and then latitude."
        )
    return shapes
