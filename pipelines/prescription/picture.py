"""A spray map as a picture, to check before it goes to the machine."""

import io
from pathlib import Path
from typing import Any

import matplotlib.path
import numpy as np
import rasterio
import shapely
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from PIL import Image

from cropscout.curation.geo.earth import Plane
from cropscout.curation.geo.rasters import as_webp

STYLES: dict[str, dict[str, Any]] = {
    "sprayed": {"facecolor": "#1e6cff80", "edgecolor": "#1e6cff", "linewidth": 0.5},
    "not seen": {"fill": False, "hatch": "///", "edgecolor": "#555555", "linewidth": 0},
    "field": {"fill": False, "edgecolor": "#ff7a1a", "linewidth": 2},
}


def draw_zones(path: Path, mosaic: Path, title: str, field: Any, sprayed: Any, unseen: Any) -> None:
    """The shapes are in degrees."""
    figure, plane = (
        Figure((9, 8), 130, layout="constrained"),
        Plane.around(*field.centroid.coords[0]),
    )
    axes = figure.subplots()
    if mosaic.exists():
        with rasterio.open(mosaic) as file:
            plane, ground = Plane(file.crs.to_epsg()), shapely.box(*file.bounds)
    field, sprayed, unseen = shapely.transform(
        [field, sprayed, unseen], lambda each: plane.metres(*each.T)
    )
    origin = np.array(field.bounds[:2])
    if mosaic.exists() and (ground := ground & field.envelope).area:
        left, bottom, right, top = np.subtract(ground.bounds, np.tile(origin, 2))
        picture = Image.open(io.BytesIO(as_webp(mosaic, ground.bounds, 2e6)))
        axes.imshow(picture, extent=(left, right, bottom, top))
    for (label, style), shape in zip(STYLES.items(), (sprayed, unseen, field), strict=True):
        rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
        paths = (
            matplotlib.path.Path(shapely.get_coordinates(each) - origin, closed=True)
            for each in rings
        )
        axes.add_artist(
            PathPatch(matplotlib.path.Path.make_compound_path(*paths), label=label, **style)
        )
    width, height = field.bounds[2:] - origin
    axes.set(
        xlim=(-0.02 * width, 1.02 * width), ylim=(-0.02 * height, 1.02 * height), aspect="equal"
    )
    axes.set(title=title, xlabel="metres east", ylabel="metres north")
    figure.legend(loc="outside lower center", ncols=len(STYLES))
    figure.savefig(path)
