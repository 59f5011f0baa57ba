"""Angles and lenses, as each maker writes them."""

import math

import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from cropscout.curation.images.exif import read_capture

DEWARP = "2019-02-04;2000,1990,40,-20,-0.3,0.1,0.001,0.002,-0.04"


def read(tags, size=(400, 300)):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update(
        {
            Base.FocalLength: 4.0,
            Base.FocalPlaneXResolution: 5000,
            Base.FocalPlaneResolutionUnit: 3,
            Base.ExifImageWidth: 4000,
        }
    )
    packet = " ".join(f'{name}="{value}"' for name, value in tags.items())
    return read_capture(exif, packet.encode(), size, 0)


def gimbal(prefix, *angles):
    return {
        f"{prefix}{name}Degree": each
        for name, each in zip(("Yaw", "Pitch", "Roll"), angles, strict=True)
    }


@pytest.mark.parametrize(
    ("tags", "angles"),
    [
        (gimbal("drone-dji:Gimbal", -10, -60, 0), (350, -60, None)),
        (gimbal("drone-dji:Gimbal", 180, -60, 180), (0, -120, None)),
        (gimbal("drone-dji:Gimbal", 0, 0, 0) | {"drone-dji:FlightYawDegree": 33}, (33, None, None)),
        (gimbal("drone:Gimbal", 12, -88, 0), (12, -88, None)),
        (gimbal("drone-parrot:Camera", 176, -78, 0) | {"Camera:Pitch": 12}, (176, -78, None)),
        ({"Camera:Yaw": 90, "Camera:Pitch": 5, "Camera:Roll": "-1/2"}, (90, -85, -0.5)),
        ({"Camera:Yaw": "1/0", "Camera:Pitch": "1e999"}, (None, None, None)),
    ],
)
def test_angles(tags, angles):
    capture = read(tags)
    assert (capture.heading, capture.pitch, capture.roll) == angles


@pytest.mark.parametrize(
    ("tags", "focal", "lens"),
    [
        ({}, 0.5, ()),
        ({"drone-dji:CalibratedFocalLength": 3000}, 0.75, ()),
        ({"drone-dji:DewarpData": DEWARP}, 0.5, (-0.3, 0.1, 0.001, 0.002, -0.04, 0.01, -0.005)),
        ({"drone-dji:DewarpData": DEWARP, "drone-dji:DewarpFlag": 1}, 0.5, ()),
        ({"drone-dji:DewarpData": DEWARP[:-6]}, 0.5, ()),
        (
            {
                "Camera:PerspectiveFocalLength": 6,
                "Camera:PerspectiveDistortion": "-0.1, 0.2, 0.3, 0.004, 0.005",
                "Camera:PrincipalPoint": "4.08, 3.0",
            },
            0.75,
            (-0.1, 0.2, 0.004, 0.005, 0.3, 0.01, 0),
        ),
    ],
)
def test_a_calibration_holds_for_a_resized_file(tags, focal, lens):
    capture = read(tags)
    assert 0.5 / math.tan(math.radians(capture.field_of_view / 2)) == pytest.approx(focal, 1e-4)
    assert capture.lens == lens


def test_rtk_counts_only_with_a_fix():
    tags = {"drone-dji:RtkStdLat": 0.03, "drone-dji:RtkStdLon": 0.04}
    assert read(tags | {"drone-dji:RtkFlag": 50}).position_error == 0.1
    assert read(tags | {"drone-dji:RtkFlag": 16}).position_error is None
    assert read({"Camera:AboveGroundAltitude": "129/2"}).height_above_ground == 64.5
