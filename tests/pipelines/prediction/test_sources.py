"""An orthomosaic, one image and a video."""

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio import warp
from rasterio.vrt import WarpedVRT

import cropscout
from cropscout.curation.geo.earth import EARTH, Plane
from cropscout.curation.geo.vectors import read_shapes
from cropscout.pipelines.demo import survey
from cropscout.pipelines.prediction import sources
from cropscout.pipelines.prediction.score_frame import Scorer
from cropscout.pipelines.store.runs import find_run
from cropscout.pipelines.store.workspace import Workspace
from tests.helpers import save_image

CELL, UTM = 0.02, 32632
TRANSFORM = rasterio.Affine(CELL, 0, 700_000, 0, -CELL, 5_300_000)
WEEDS = [(100, 120), (384, 300), (600, 385)]  # the last two lie where frames meet


@pytest.fixture(scope="module")
def painted():
    pixels, _ = survey.paint_frame(6, 2, (760, 700))
    for centre in [*WEEDS, (120, 620)]:
        survey._plant(pixels, centre, 28, *survey.WEEDS["purple weed"], np.random.default_rng(0))
    return pixels


@pytest.fixture
def predict(shown, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SIDE", 448)
    return lambda path, **options: cropscout.predict(
        path, tmp_path / "out", run=shown.trained.folder, **options
    )


def save_raster(path, pixels, empty="alpha", **profile):
    """Its lower left corner, where the last weed is, has no data."""
    values, valid = pixels.transpose(2, 0, 1).copy(), np.full(pixels.shape[:2], 255, np.uint8)
    valid[500:, :300] = 0
    if empty in ("alpha", "unnamed"):
        values = np.concatenate([values, valid[None]])
        profile |= {"photometric": "rgb", "alpha": "yes" if empty == "alpha" else "unspecified"}
    else:
        values[:, valid == 0] = 255 * (empty == "nodata")
        profile |= {"nodata": 255} if empty == "nodata" else {}
    place = {"crs": UTM, "transform": TRANSFORM, "dtype": values.dtype} | profile
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], **place) as file:
        file.write(values)
    return path


@pytest.mark.parametrize(
    ("empty", "epsg"),
    [("alpha", 4326), ("alpha", 3857), ("nodata", UTM), ("unnamed", UTM), ("black", UTM)],
)
def test_an_orthomosaics_patches_lie_on_its_weeds(shown, painted, predict, tmp_path, empty, epsg):
    path = save_raster(tmp_path / "utm.tif", painted, empty)
    if epsg != UTM:
        with (
            rasterio.open(path) as file,
            WarpedVRT(file, crs=epsg, resampling=warp.Resampling.cubic) as warped,
        ):
            rasterio.shutil.copy(warped, path := tmp_path / "other.tif", "GTiff")
    predicted = predict(path)
    assert predicted.seen_m2 == pytest.approx((760 * 700 - 300 * 200) * CELL**2, rel=0.02)
    shapes, columns = read_shapes(tmp_path / "out/patches.geojson", ["area_m2"])
    shapes = shapes[np.array(columns["area_m2"]) > 0.05]
    truth = Plane(UTM).degrees(shapely.points([TRANSFORM @ each for each in WEEDS]))
    assert len(shapes) == len(WEEDS)
    for point in truth:
        [centre] = shapely.centroid(shapes[shapely.contains(shapes, point)])
        assert EARTH.inv(point.x, point.y, centre.x, centre.y)[2] < 0.12
    regions = cropscout.load(shown.trained.folder)(painted).regions
    own = sum(each.area for each in regions if each.centre[1] < 500) * CELL**2
    assert sum(each.area_m2 for each in predicted.areas) == pytest.approx(own, rel=0.12)
    assert cropscout.prescribe(tmp_path / "out", 1, buffer=0).saved > 0.85


def test_it_resumes_and_a_new_file_of_that_name_replaces_it(
    painted, predict, tmp_path, monkeypatch
):
    first = predict(path := save_raster(tmp_path / "a.tif", painted))
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "_score", None)
        assert predict(path).areas == first.areas
    clean = predict(save_raster(path, survey.paint_frame(6, 2, (760, 700))[0]))
    assert len(clean.predictions) == len(first.predictions) == 4 and not clean.spots


def test_it_is_read_at_the_training_frames_resolution(shown, painted, tmp_path):
    settings = find_run(Workspace(tmp_path), shown.trained.folder).settings
    settings.resolutions, settings.scale = (0.04, 0.04, 0.04), 1
    source = sources.open_source(
        save_raster(tmp_path / "a.tif", painted), None, settings, rescale=True
    )
    frame = source.frame(*source.files())
    pixels = source.views.first(frame, frame.size_wh)[:250, :380].astype(int)
    assert (
        np.abs(pixels - cv2.resize(painted[:500], (380, 250), interpolation=cv2.INTER_AREA)).max()
        <= 1
    )
    assert "read at 4." in source.notices[0]


def test_a_raster_that_cannot_be_used_is_refused_and_nothing_is_written(painted, predict, tmp_path):
    cut = save_raster(tmp_path / "cut.tif", painted)
    cut.write_bytes(cut.read_bytes()[:900_000])
    for path, message in [
        (cut, "cut short"),
        (save_raster(tmp_path / "deep.tif", painted.astype(np.uint16), "black"), "16-bit"),
        (
            save_raster(tmp_path / "bands.tif", np.dstack([painted] * 2)[..., :5], "black"),
            "takes red, green and blue",
        ),
        (
            save_raster(
                tmp_path / "wide.tif", painted, transform=TRANSFORM @ rasterio.Affine.scale(1000)
            ),
            "7 km",
        ),
    ]:
        with pytest.raises(cropscout.UserError, match=message):
            predict(path)
    assert not (tmp_path / "out").exists()


def test_one_image_is_scored_without_its_neighbours(painted, predict, source):
    save_image(source / "b.png")
    [row] = predict(save_image(source / "a.tif", painted[:448, :448])).predictions
    assert (row.file_name, row.label) == ("a.tif", "purple weed")


def test_a_video_is_mapped_by_its_subtitles(painted, predict, tmp_path):
    writer = cv2.VideoWriter(
        str(tmp_path / "a.mp4"), cv2.VideoWriter_fourcc(*"mp4v"), 2, (448, 448)
    )
    for _ in range(2):
        writer.write(painted[76:524, 160:608, ::-1].copy())
    writer.release()
    (tmp_path / "a.SRT").write_text(
        "1\n00:00:00,000 --> 00:00:01,000\n[latitude: 10.000000] [longitude: -30.000000] "
        "[rel_alt: 10.000] [gb_yaw: 0.0 gb_pitch: -45.0 gb_roll: 0.0]"
    )
    spots = predict(tmp_path / "a.mp4").spots
    assert (
        min(EARTH.inv(-30, 10 + 10 / 110_600, each.longitude, each.latitude)[2] for each in spots)
        < 0.5
    )
    (tmp_path / "notes.txt").write_text("not a video")
    with pytest.raises(cropscout.UserError, match="not a video"):
        predict(tmp_path / "notes.txt")
