from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from cropscout import extract_frames
from cropscout.curation.images.load import load_image, read_header
from tests.helpers import noise, retag


def save_video(path, sharp, seed=0, frames=205):
    """Ten frames a second, all blurred but the sharp ones."""
    path.parent.mkdir(exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 10, (96, 64))
    picture = noise(seed) // (4, 4, 1)
    for index in range(frames):
        writer.write(cv2.blur(picture.astype("uint8"), (1, 1) if index in sharp else (7, 7)))
    writer.release()
    return path


@pytest.mark.parametrize(("every", "sharp"), [(10, [2, 97, 203]), (2, range(1, 205, 20))])
def test_the_sharpest_frame_near_each_mark_gets_its_time_and_place(tmp_path, every, sharp):
    video = save_video(tmp_path / "DJI_0001.mp4", {*sharp, 50})
    (tmp_path / "DJI_0001.SRT").write_text(
        "".join(
            f"{s + 1}\n00:00:{s:02},000 --> 00:00:{s + 1:02},000\n2026-05-04 10:00:{s:02}\n"
            f"[latitude: -29.{s:02}] [longitude: 53.5] [rel_alt: {s}.5]\n\n"
            for s in range(21)
        )
    )
    [result] = extract_frames([video], every, tmp_path / "out").videos
    files = sorted(result.folder.iterdir())
    assert [path.name for path in files] == [f"DJI_0001_{index * 100:08}ms.jpg" for index in sharp]
    for path, index in zip(files, sharp, strict=True):
        capture, second = read_header(path).capture, index // 10
        assert capture.time == f"2026-05-04T10:00:{second:02}.{index % 10}00000"
        assert (capture.latitude, capture.height_above_ground) == (
            pytest.approx(-29 - second / 100),
            second + 0.5,
        )
    red, _, blue = load_image(files[0]).mean(axis=(0, 1))
    assert red > 2 * blue


def test_videos_of_one_name_stay_apart_and_nothing_is_overwritten(tmp_path):
    videos = [save_video(tmp_path / f"drone-{n}/DJI_0001.mp4", [0], n, 5) for n in range(2)]
    (broken := tmp_path / "broken.mp4").write_text("not a video")
    first = extract_frames([broken, *videos], 1, tmp_path / "out").videos
    assert [(each.written, bool(each.problems)) for each in first] == [
        (0, True),
        (1, False),
        (1, False),
    ]
    again = extract_frames(videos, 1, tmp_path / "out").videos
    assert [(each.written, each.already_there) for each in again] == [(0, 1), (0, 1)]


def save_timed(path, times, codec="libx264", options=None):
    """Each frame's grey tells its time."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options or {})
        stream.cctx.width, stream.cctx.height = 96, 64
        stream.time_base = stream.cctx.time_base = Fraction(1, 25)
        for seconds in times:
            grey = np.full((64, 96, 3), 20 + round(8 * seconds), np.uint8)
            frame = av.VideoFrame.from_ndarray(grey, format="rgb24")
            frame.pts = round(25 * seconds)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


STEADY = np.arange(0, 24.1, 0.04)


@pytest.mark.parametrize(
    ("name", "times", "options"),
    [
        ("variable.mp4", [*STEADY[:150], *STEADY[150::10]], {}),
        ("interlaced.mts", STEADY, {"flags": "+ildct+ilme"}),
    ],
)
@pytest.mark.parametrize("every", [2, 8])
def test_every_mark_gets_the_picture_of_its_time(tmp_path, name, times, options, every):
    video = save_timed(tmp_path / name, times, options=options)
    [result] = extract_frames([video], every, tmp_path / "out").videos
    files = sorted(result.folder.iterdir())
    stated = [int(path.stem[-10:-2]) / 1000 for path in files]
    assert stated == pytest.approx(range(0, 25, every), abs=0.51) and not result.problems
    for path, seconds in zip(files, stated, strict=True):
        assert np.abs(load_image(path) - (20 + 8 * seconds)).max() < 4


def test_subtitles_that_come_later_place_only_the_frames_that_nobody_edited(tmp_path):
    video = save_video(tmp_path / "a.mp4", [0, 10], frames=15)
    first, second = sorted(extract_frames([video], 1, tmp_path / "out").videos[0].folder.iterdir())
    retag(second)
    srt = "1\n00:00:00,000 --> 00:00:02,000\n[latitude: 48.1] [longitude: 11.2]\n"
    video.with_suffix(".srt").write_text(srt)
    [result] = extract_frames([video], 1, tmp_path / "out").videos
    assert (result.with_position, result.not_placed) == (1, 1)
    assert read_header(first).capture.latitude == 48.1 and not read_header(second).capture
