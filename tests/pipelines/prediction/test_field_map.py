"""A flight over one painted field, from its frames to the page on a phone."""

import itertools
import shutil

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.warp
import shapely
from playwright.sync_api import expect

import cropscout
from cropscout.curation.geo.spraying import LocalGrid
from cropscout.curation.geo.vectors import read_shapes
from cropscout.pipelines.demo import survey
from cropscout.pipelines.prediction import field_map, report
from tests.helpers import browser_page, needs_browser, rows, save_image, save_shot, shot

SIDE, METRES = 448, 0.02
HEIGHT = float(SIDE * METRES / 2 / np.tan(np.radians(37)))
WEEDS = {
    (300, 300): "grass weed",
    (560, 330): "purple weed",
    (380, 600): "grass weed",
    (620, 640): "purple weed",
}
ORIGIN = LocalGrid.around(shapely.Point(shot(0, 0).longitude, shot(0, 0).latitude))
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def painted():
    pixels, _ = survey.paint_frame(6, 2, (2 * SIDE, 2 * SIDE))
    for seed, (centre, label) in enumerate(WEEDS.items()):
        survey._plant(pixels, centre, 28, *survey.WEEDS[label], np.random.default_rng(seed))
    return pixels


@pytest.fixture(scope="module")
def flown(shown, painted, tmp_path_factory):
    """Nine frames that overlap by half. GPS is noisy, and every third is turned."""
    folder, random = tmp_path_factory.mktemp("flown"), np.random.default_rng(0)
    for number, (x, y) in enumerate(itertools.product((0, SIDE // 2, SIDE), repeat=2)):
        pixels = np.rot90(painted[y : y + SIDE, x : x + SIDE], 2 * (number % 3 == 1)).copy()
        place = np.array([x + SIDE / 2, -y - SIDE / 2]) * METRES + random.normal(0, 0.2, 2)
        save_shot(folder / f"flight/{number}.jpg", pixels, shot(*place.tolist(), height=HEIGHT))
    return cropscout.predict(folder / "flight", folder / "out", run=shown.trained.folder)


@pytest.fixture
def again(shown, flown, tmp_path):
    """Predicts a copy of the flight into a copy of its results."""
    for name in ("flight", "out"):
        shutil.copytree(flown.file.parents[1] / name, tmp_path / name)
    return lambda **options: cropscout.predict(
        tmp_path / "flight", tmp_path / "out", run=shown.trained.folder, **options
    )


def test_each_weed_is_one_patch_where_it_grows_and_counts_once(shown, painted, flown):
    out = flown.file.parent
    shapes, columns = read_shapes(out / "patches.geojson", ["label", "area_m2"])
    shapes, large = ORIGIN.metres(shapes), np.array(columns["area_m2"]) > 0.05
    assert large.sum() == len(WEEDS) and shapely.is_valid(shapes).all()
    for (x, y), label in WEEDS.items():
        [at] = np.flatnonzero(shapely.contains_xy(shapes, x * METRES, -y * METRES))
        assert columns["label"][at] == label
    assert shapely.area(shapes) == pytest.approx(columns["area_m2"], rel=0.01)
    regions = cropscout.load(shown.trained.folder)(painted).regions
    for row in rows(out / "areas.csv"):
        own = sum(each.area for each in regions if each.label == row["label"]) * METRES**2
        assert float(row["area_m2"]) == pytest.approx(own, rel=0.1)
        assert float(row["percent"]) == pytest.approx(100 * own / (2 * SIDE * METRES) ** 2, rel=0.1)
    assert "against their metadata: 3 frames" in " ".join(flown.notices)


def test_gdal_opens_every_file_and_the_rasters_lie_under_the_patches(flown):
    out = flown.file.parent
    counts = {
        path.name: pyogrio.read_info(path, 0)["features"]
        for path in out.iterdir()
        if path.suffix in (".geojson", ".kml")
    }
    assert len(counts) == 4 and min(counts.values()) > 0
    with rasterio.open(out / "heat.tif") as heat, rasterio.open(out / "mosaic.tif") as mosaic:
        assert heat.descriptions == tuple(survey.WEEDS)
        spot = next(each for each in flown.spots if each.label == "purple weed")
        place = list(
            zip(
                *rasterio.warp.transform(4326, heat.crs, [spot.longitude], [spot.latitude]),
                strict=True,
            )
        )
        [(grass, purple)], [(red, green, blue)] = heat.sample(place), mosaic.sample(place)
        assert purple > 0.5 > grass and min(red, blue) > green
        for file in (heat, mosaic):
            seen = (file.read_masks(1) > 0).sum() * file.res[0] ** 2
            assert seen == pytest.approx(flown.seen_m2, rel=0.01) and not file.read_masks(1).all()


def test_a_far_frame_and_a_dark_one_leave_the_map_small_and_true(again, flown, painted, tmp_path):
    for name, east in (("near", 1500), ("far", 50_000)):
        top = 100 + (name == "far")
        save_shot(
            tmp_path / f"flight/{name}.jpg",
            painted[top : top + SIDE, :SIDE],
            shot(east, 0, height=HEIGHT),
        )
    save_shot(
        tmp_path / "flight/dark.jpg", painted[:SIDE, :SIDE] // 12, shot(-20, 0, height=HEIGHT)
    )
    predicted = again()
    assert predicted.seen_m2 - flown.seen_m2 == pytest.approx(2 * (SIDE * METRES) ** 2, rel=0.02)
    unseen = 1e4 * cropscout.prescribe(tmp_path / "out", 1).unseen_ha
    assert unseen == pytest.approx((SIDE * METRES) ** 2, rel=0.02)
    assert {"near.jpg", "far.jpg"} <= {name for each in predicted.spots for name in each.frames}
    assert "over 5 km from the rest" in " ".join(predicted.notices)
    assert (tmp_path / "out/heat.tif").stat().st_size < 1e6


def test_another_threshold_maps_nothing_again_and_outdates_the_spray_map(
    again, flown, tmp_path, monkeypatch
):
    monkeypatch.setattr(field_map, "align_frames", None)
    assert again().areas == flown.areas
    cropscout.prescribe(tmp_path / "out", 100)
    strict = again(threshold=1)
    assert not strict.spots and not any(each.area_m2 for each in strict.areas)
    assert "curate prescribe again" in strict.notices[-1]
    assert cropscout.prescribe(tmp_path / "out", 100).treated_ha == 0


def test_without_gps_there_is_cover_and_no_map(shown, again, painted, source, tmp_path):
    save_image(source / "a.png", painted[100:548, 100:548])
    predicted = cropscout.predict(source, tmp_path / "out", run=shown.trained.folder)
    [row] = predicted.predictions
    assert sum(each.percent for each in predicted.areas) == pytest.approx(100 * row.cover, 1e-3)
    assert not list(tmp_path.glob("out/*.tif")) and predicted.areas[0].area_m2 is None
    with pytest.raises(cropscout.UserError, match="nothing to spray by"):
        cropscout.prescribe(tmp_path / "out", 100)


@needs_browser
def test_on_a_phone_each_tap_opens_its_own_patch(again, painted, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_CROPS", 4)  # the others' pictures are from the mosaic
    save_image(tmp_path / "flight/no <b>gps #1.png", painted[100:548, 100:548])
    predicted, faults = again(), []
    with browser_page(**PHONE) as page:
        page.on("pageerror", faults.append)
        page.on("request", lambda each: each.url.startswith("http") and faults.append(each.url))
        page.goto((tmp_path / "out/report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        expect(page.locator("#areas")).to_contain_text(f"{predicted.areas[0].area_m2:.1f} m²")

        def tap(spot):
            page.evaluate("scrollTo(0, 0)")
            x, y = page.evaluate(
                """title => {
                    const { xy } = places.find(each => each.title === title);
                    const point = map.latLngToContainerPoint([xy[1], xy[0]]);
                    const box = map.getContainer().getBoundingClientRect();
                    return [point.x + box.left, point.y + box.top];
                }""",
                f"No. {spot.rank}",
            )
            page.touchscreen.tap(x + 3, y)

        card, pictures = page.locator("#chosen"), set()
        for spot in predicted.spots[: len(WEEDS)]:
            tap(spot)
            expect(card).to_contain_text(f"{spot.label} No. {spot.rank}")
            expect(card.locator("img")).to_have_js_property("naturalWidth", 240)
            pictures.add(card.locator("img").get_attribute("src"))
            assert f"destination={spot.latitude:.7f},{spot.longitude:.7f}" in card.get_by_text(
                "Navigate"
            ).get_attribute("href")
            page.get_by_label("Close").tap()
        assert len(pictures) == len(WEEDS)

        page.get_by_label(spot.label).uncheck()
        tap(spot)
        page.wait_for_timeout(300)
        expect(card).to_be_hidden()
        page.locator("#pictures").get_by_text("no <b>gps #1.png").tap()
        expect(page.locator("img")).to_have_js_property("naturalWidth", SIDE)
    assert not faults
