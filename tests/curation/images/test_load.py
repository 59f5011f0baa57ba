import math
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from cropscout.curation.coco import Capture
from cropscout.curation.common.errors import BadFileError
from cropscout.curation.images.exif import write_capture
from cropscout.curation.images.load import load_image, read_header, value_range
from tests.helpers import noise, save_image

RAMP = np.linspace(0, 1, 96 * 64).reshape(64, 96)
QUARTERS = np.kron([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]], np.ones((32, 48, 1)))
QUARTERS = QUARTERS.astype(np.uint8)


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_exif_rotation_is_applied_once(tmp_path, ending, tag):
    stored = Image.fromarray(QUARTERS)
    stored.getexif()[274] = tag
    path = save_image(tmp_path / f"a.{ending}", QUARTERS, exif=stored.getexif())
    upright = ImageOps.exif_transpose(stored)
    assert read_header(path).size_wh == upright.size
    assert difference(load_image(path), np.asarray(upright)) < 5
    half = upright.reduce(2)
    assert difference(load_image(path, half.size), np.asarray(half)) < 8


@pytest.mark.parametrize(
    ("mode", "ending"),
    [("P", "png"), ("RGBA", "png"), ("LA", "png"), ("L", "jpg"), ("CMYK", "jpg"), ("CMYK", "tif"),
     ("P", "tif"), ("RGBA", "tif"), ("L", "tif"), ("1", "tif"), ("RGB", "bmp")],
)  # fmt: skip
def test_every_colour_mode_gives_rgb(tmp_path, mode, ending):
    image = Image.fromarray(QUARTERS).convert(mode)
    image.save(path := tmp_path / f"a.{ending}")
    assert difference(load_image(path), np.asarray(image.convert("RGB"))) < 4


def test_a_rotated_palette_tiff_is_turned_once(tmp_path):
    Image.fromarray(QUARTERS).convert("P").save(path := tmp_path / "a.tif", tiffinfo={274: 6})
    assert difference(load_image(path), np.rot90(QUARTERS, -1)) < 5


def test_content_decides_and_not_the_name(tmp_path):
    png = save_image(tmp_path / "png.jpg", QUARTERS, format="PNG")
    other = [Image.fromarray(noise(0))]
    mpo = save_image(
        tmp_path / "dji.jpg", QUARTERS, format="MPO", save_all=True, append_images=other
    )
    mpo.write_bytes(mpo.read_bytes() + b"trailing bytes")
    odd = save_image(tmp_path / "caf\udce9.jpg", QUARTERS)
    for path in (png, mpo, odd):
        assert difference(load_image(path), QUARTERS) < 4


@pytest.mark.parametrize("damage", ["cut short", "zeroed hole"])
def test_a_damaged_jpeg_is_noticed_at_an_eighth_and_can_still_be_read(tmp_path, damage):
    data = (path := save_image(tmp_path / "a.jpg", size=(512, 512))).read_bytes()
    path.write_bytes(data[:40000] + (b"" if damage == "cut short" else bytes(9000) + data[49000:]))
    with pytest.raises(BadFileError):
        load_image(path, (64, 64))
    assert load_image(path, strict=False).shape == (512, 512, 3)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("thermal.tif", (29000 + 200 * RAMP).astype(np.uint16), {"compression": "lzw"}),
        ("thermal.png", (29000 + 200 * RAMP).astype(np.uint16), {}),
        ("twelve-bit.png", np.dstack([4095 * RAMP] * 3).astype(np.uint16), {}),
        ("ndvi.tif", (2 * RAMP - 1).astype(np.float32), {"bigtiff": True, "byteorder": ">"}),
        (
            "planes.tif",
            np.stack([RAMP] * 3).astype(np.float32),
            {"photometric": "rgb", "planarconfig": "separate"},
        ),
    ],
)
def test_deep_images_are_read_at_full_depth(tmp_path, name, values, options):
    path = tmp_path / name
    (tifffile.imwrite if name.endswith("tif") else cv2.imwrite)(str(path), values, **options)
    ranges = {read_header(path).high_depth: value_range([path])}
    assert difference(load_image(path, None, ranges), np.dstack([255 * RAMP] * 3)) < 1


def test_no_data_values_do_not_stretch_the_range(tmp_path):
    values = RAMP.astype(np.float32)
    values[0], values[1] = -9999, np.nan
    tifffile.imwrite(path := tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "-9999")])
    assert value_range([path]) == pytest.approx((0.03, 1), abs=0.01)


@pytest.mark.parametrize("as_pages", [True, False])
def test_five_bands_are_refused(tmp_path, as_pages):
    bands, options = (
        np.zeros((5, 64, 96), np.uint16),
        {} if as_pages else {"planarconfig": "separate"},
    )
    tifffile.imwrite(path := tmp_path / "a.tif", bands, photometric="minisblack", **options)
    with pytest.raises(BadFileError, match="5 bands"):
        read_header(path)


@pytest.mark.parametrize(("side", "accepted"), [(14000, True), (30000, False)])
def test_the_pixel_limit_is_ours_and_is_read_from_the_header(tmp_path, side, accepted):
    data = (path := save_image(tmp_path / "a.jpg")).read_bytes()
    at = data.index(b"\xff\xc0") + 5
    path.write_bytes(data[:at] + struct.pack(">HH", side, side) + data[at + 4 :])
    if accepted:
        assert read_header(path).size_wh == (side, side)
    else:
        with pytest.raises(BadFileError, match="250 megapixels"):
            read_header(path)


@pytest.mark.parametrize("ending", ["jpg", "tif"])
def test_capture_details_survive_a_file(tmp_path, ending):
    capture = Capture("2026-05-04T03:02:01.250000", None, -29.7183, -53.7123, 39.8, 315.0)
    capture.pitch, capture.field_of_view, capture.position_error = -45, 71.5, 11.1
    exif, xmp = write_capture(capture, (96, 64))
    if ending == "tif":
        exif[700], exif[0x8769], exif[0x8825] = xmp, exif.get_ifd(0x8769), exif.get_ifd(0x8825)
    path = save_image(tmp_path / f"a.{ending}", exif=exif, xmp=xmp)
    assert read_header(path).capture == capture


@pytest.mark.parametrize(
    ("xmp", "height", "heading"),
    [
        (
            b'drone-dji:RelativeAltitude="+39.80" '
            b'drone-dji:FlightYawDegree="3" drone-dji:GimbalYawDegree="-45"',
            39.8,
            315,
        ),
        (
            b"<sensefly:Heading>57.9</sensefly:Heading> <sensefly:Height>66.5</sensefly:Height>",
            66.5,
            57.9,
        ),
        (b"", None, None),
    ],
)
def test_height_comes_from_xmp_and_never_from_gps_altitude(tmp_path, xmp, height, heading):
    exif = Image.Exif()
    exif[271], exif[272] = "DJI\0\0", "FC300S\0"
    exif.get_ifd(0x8825).update({1: "N", 2: (0, 0, 0), 3: "E", 4: (0, 0, 0), 6: 282.0})
    exif.get_ifd(0x8769)[36867] = "0000:00:00 00:00:00"
    capture = read_header(save_image(tmp_path / "a.jpg", exif=exif, xmp=xmp)).capture
    assert capture == Capture(camera="DJI FC300S", height_above_ground=height, heading=heading)


def test_the_field_of_view_and_the_tilt_are_read(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 24
    xmp = b'<x drone-dji:GimbalPitchDegree="-60.5" drone-dji:GimbalYawDegree="-10"/>'
    capture = read_header(save_image(tmp_path / "a.jpg", exif=exif, xmp=xmp)).capture
    assert capture.field_of_view == pytest.approx(math.degrees(2 * math.atan(18 / 24)), abs=0.01)
    assert (capture.pitch, capture.heading) == (-60.5, 350)
