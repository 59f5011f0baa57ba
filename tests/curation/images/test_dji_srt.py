import pytest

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
        ("[latitude: 0.000000] [longitude: 0.000000]", Capture()),
    ],
)
def test_each_of_djis_layouts_is_read(tmp_path, text, expected):
    path = tmp_path / "a.srt"
    content = "1\n00:00:00,000 --> 00:00:01,000\nGPS(1,1,1)\n\n"
    content += f"2\n00:00:01,000 --> 00:00:02,000\n{text}\n"
    path.write_text(content, encoding="utf-8-sig", newline="\r\n")
    assert Telemetry(path).at(1.5) == expected
    assert Telemetry(path).at(60).latitude is None
