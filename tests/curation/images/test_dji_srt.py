import pytest
from msgspec.structs import replace

from cropscout.curation.coco import Capture
from cropscout.curation.images.dji_srt import Telemetry

TIME = "2026-05-04T10:20:30.500000"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '<font size="28">FrameCnt: 1\n2026-05-04 10:20:30.000\n[iso: 100] [latitude: 41.5] '
            "[longitude: -83.25] [rel_alt: 39.8 abs_alt: 198.3] [gb_yaw: -90.0]</font>",
            Capture(TIME, None, 41.5, -83.25, 39.8, 270),
        ),
        (
            "2026-05-04 10:20:30,000,123\n[latitude : 41.5] [longtitude : -83.25] [altitude: 198]",
            Capture(TIME, None, 41.5, -83.25),
        ),
        (
            "HOME(8.0,47.0) 2026.05.04 10:20:30\nGPS(8.5,47.25,16) BAROMETER:12.5",
            Capture(TIME, None, 47.25, 8.5, 12.5),
        ),
        (
            "2026.05.04 10:20:30\nGPS(47.25,8.5,0.0M) BAROMETER:12.5M",
            Capture(TIME, None, 47.25, 8.5, 12.5),
        ),
        (
            "F/2.8, SS 320, GPS (120.25, 23.5, 26), D 499.16m, H 98.00m, H.S 4.81m/s",
            Capture(None, None, 23.5, 120.25, 98),
        ),
        ("[gb_yaw: 10.0 gb_pitch: -45.0 gb_roll: 0.0]", Capture(heading=10, pitch=-45)),
        ("[gb_yaw: 10.0 gb_pitch: -60.0 gb_roll: 180.0]", Capture(heading=190, pitch=-120)),
        (
            "F.PRY (2.7°, -7.0°, 90.1°), G.PRY (-24.4°, 0.0°, 110.4°)",
            Capture(heading=110.4, pitch=-24.4),
        ),
        ("Hb:118.4 Hs:12", Capture(height_above_ground=118.4)),
        ("Af Rect X:0 Y:0 W:0 H:0, D 9.00m, H 41.00m", Capture(height_above_ground=41)),
        ("[focal_len : 240] [dzoom_ratio: 10000, delta:0]", Capture(field_of_view=71.592)),
        ("[focal_len: 24.00] [dzoom_ratio: 2.00]", Capture(field_of_view=39.654)),
        ("[latitude: 0.000000] [longitude: 0.000000]", Capture()),
    ],
)
def test_each_of_djis_layouts_is_read(tmp_path, text, expected):
    path = tmp_path / "a.srt"
    content = "1\n00:00:00,000 --> 00:00:01,000\nGPS(1,1,1)\n\n"
    content += f"2\n00:00:01,000 --> 00:00:02,000\n{text}\n"
    path.write_text(content, encoding="utf-8-sig", newline="\r\n")
    assert replace(Telemetry(path).at(1.5), position_error=None) == expected
    assert Telemetry(path).at(60).latitude is None


@pytest.mark.parametrize(
    ("place", "error"), [("8.2090, 47.4692", 11.1), ("8.209000, 47.469200", None)]
)
def test_a_rounded_position_says_how_far_off_it_is(tmp_path, place, error):
    (path := tmp_path / "a.srt").write_text(f"1\n00:00:00,000 --> 00:00:01,000\nGPS ({place}, 18)")
    assert Telemetry(path).at(0).position_error == error
