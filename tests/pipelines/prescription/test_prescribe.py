"""Spray maps of a field of 100 by 100 m, of which the flight missed a 10 m square."""

import zipfile

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from pyproj import Transformer

import cropscout
from cropscout.curation.geo.earth import EARTH
from cropscout.curation.geo.spraying import LocalGrid
from cropscout.curation.geo.vectors import read_shapes, write_geojson

GRID = LocalGrid.around(shapely.Point(-58.8, -34.2))
FIELD, MISSED = shapely.box(0, 0, 100, 100), shapely.box(70.01, 70.01, 79.99, 79.99)
PATCHES = {
    "thistle": shapely.box(10.2, 10.2, 19.8, 19.8),
    "dock [old]": shapely.Point(50, 1).buffer(0.05),
}


@pytest.fixture
def predictions(tmp_path):
    write_geojson(tmp_path / "seen.geojson", [GRID.degrees(FIELD - MISSED)], [{"checked": True}])
    columns = [{"label": each, "uncertainty_m": 2.0} for each in PATCHES]
    write_geojson(tmp_path / "patches.geojson", GRID.degrees(list(PATCHES.values())), columns)
    return tmp_path


def boundary(folder, *shapes):
    write_geojson(
        path := folder / "boundary.geojson", GRID.degrees(list(shapes)), [{}] * len(shapes)
    )
    return path


def sprayed_in(path):
    shapes, columns = read_shapes(path, ["rate"])
    return GRID.metres(shapely.union_all(shapes[np.array(columns["rate"]) > 0]))


def test_every_file_has_the_same_map_and_the_summary_its_true_size(predictions, curate):
    words = curate("prescribe", predictions, "--rate", "150", "--label", "THISTLE", "--buffer", "0")
    assert "Spray 0.02 ha of 1.00 ha at 150 L/ha. That takes 3 L, and saves 98%." in words
    assert "100 m² of the field was not seen clearly, and is sprayed" in words.replace("\n", " ")
    folder, expected = (
        predictions / "prescription",
        shapely.box(10, 10, 20, 20) | shapely.box(70, 70, 80, 80),
    )
    for name in ("prescription.zip", "prescription.geojson", "Rx/prescription.shp"):
        assert (sprayed_in(folder / name) ^ expected).area < 0.5
        shapes = read_shapes(folder / name)[0]
        area = sum(
            abs(EARTH.geometry_area_perimeter(shapely.orient_polygons(each))[0]) for each in shapes
        )
        assert area == pytest.approx(10_000, rel=1e-3)
        assert pyogrio.read_info(folder / name)["crs"] == "EPSG:4326"
    assert sorted(zipfile.ZipFile(folder / "prescription.zip").namelist()) == [
        f"prescription.{each}" for each in ("dbf", "prj", "shp", "shx")
    ]
    points = shapely.get_coordinates(
        GRID.degrees(shapely.points([(10.5, 19.5), (9.5, 19.5), (75, 75)]))
    )
    for name, sources in (
        ("prescription.tif", "INTERNAL"),
        ("DJI/Rx/prescription.tif", "WORLDFILE"),
    ):
        with rasterio.open(folder / name, georef_sources=sources) as file:
            assert np.ravel(list(file.sample(points))).tolist() == [150, 0, 150]
    assert GRID.metres(
        read_shapes(folder / "DJI/Shapefile/boundary.shp")[0][0]
    ).area == pytest.approx(10_000, 1e-3)


@pytest.mark.parametrize("cell", [0.25, 1, 7])
def test_each_patch_is_covered_with_its_uncertainty_and_nothing_beyond_the_field(predictions, cell):
    pond = shapely.Point(20, 20).buffer(3)
    done = cropscout.prescribe(
        predictions, 1, cell=cell, boundary=boundary(predictions, FIELD - pond)
    )
    sprayed = sprayed_in(done.folder / "prescription.zip")
    needed = shapely.union_all(shapely.buffer(list(PATCHES.values()), 1.9)) & (FIELD - pond)
    assert (needed - sprayed).area < 0.01 and (sprayed - (FIELD - pond)).area < 0.01
    assert done.treated_ha == pytest.approx(sprayed.area / 1e4, 1e-3) and done.saved > 0.85


def test_unseen_ground_is_sprayed_unless_that_is_refused_and_is_named_either_way(predictions):
    options = {
        "boundary": boundary(predictions, shapely.box(0, 0, 150, 100)),
        "labels": "dock [old]",
    }
    done = cropscout.prescribe(predictions, 2, unit="GAL/AC", **options)
    assert done.unseen_ha == pytest.approx(0.51, 1e-3) and 0.51 < done.treated_ha < 0.53
    assert done.product == pytest.approx(2 * done.treated_ha * 2.471, 1e-3)
    spared = cropscout.prescribe(predictions, 2, spray_unseen=False, **options)
    assert spared.treated_ha < 0.01 and "is NOT sprayed" in spared.notices[0]


def test_of_a_farms_fields_only_the_one_that_was_flown_is_sprayed(predictions):
    farm = boundary(predictions, shapely.box(0, 0, 95, 100), shapely.box(96, 0, 300, 100))
    done = cropscout.prescribe(predictions, 1, boundary=farm)
    assert done.field_ha == pytest.approx(0.95, 1e-3) and "1 polygon of boundary" in done.notices[0]


@pytest.mark.parametrize(
    ("name", "epsg", "shape"),
    [
        ("a.shp", 32721, FIELD),
        ("a.gpkg", 3857, FIELD),
        ("a.kml", 4326, FIELD),
        ("a.kml", 4326, FIELD.boundary),
    ],
)
def test_a_boundary_may_have_any_format_and_coordinate_system(predictions, name, epsg, shape):
    projection = Transformer.from_crs(4326, epsg, always_xy=True).transform
    wkb = shapely.to_wkb([shapely.transform(GRID.degrees(shape), projection, interleaved=False)])
    pyogrio.raw.write(
        predictions / name,
        wkb,
        [],
        [],
        crs=f"EPSG:{epsg}",
        geometry_type=shape.geom_type,
        driver="KML" if "kml" in name else None,
    )
    assert cropscout.prescribe(
        predictions, 1, boundary=predictions / name
    ).field_ha == pytest.approx(1, 1e-3)
    if name == "a.shp":
        (predictions / "a.prj").unlink()
        with pytest.raises(cropscout.UserError, match=r"needs its \.prj"):
            cropscout.prescribe(predictions, 1, boundary=predictions / name)


def test_bad_input_is_refused_with_its_cause_and_writes_nothing(predictions):
    (predictions / "notes.txt").write_text("north field")
    typed = boundary(predictions, FIELD).read_text().replace('"Polygon"', '"Polygon."')
    (predictions / "typed.geojson").write_text(typed)
    for options, message in [
        ({"rate": float("nan")}, "--rate"),
        ({"cell": 0}, "--cell"),
        ({"buffer": -1}, "--buffer"),
        ({"unit": "pints"}, "L/ha"),
        ({"labels": ["tistle"]}, "none of the classes: thistle"),
        ({"boundary": predictions / "notes.txt"}, "cannot be read as a shapefile"),
        ({"boundary": predictions / "typed.geojson"}, "feature 1 has no shape"),
        ({"boundary": predictions / "gone.kml"}, "does not exist"),
        ({"boundary": lambda: boundary(predictions, shapely.Point(5, 5))}, "no polygon"),
        ({"boundary": lambda: boundary(predictions, shapely.box(400, 0, 500, 9))}, "300 m from"),
        ({"boundary": lambda: boundary(predictions, FIELD.buffer(9000))}, "larger --cell"),
        ({"predictions": predictions / "other"}, "has no map"),
    ]:
        options = {name: each() if callable(each) else each for name, each in options.items()}
        with pytest.raises(cropscout.UserError, match=message):
            cropscout.prescribe(**{"predictions": predictions, "rate": 1} | options)
    assert not (predictions / "prescription").exists()
