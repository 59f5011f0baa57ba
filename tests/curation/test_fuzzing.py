"""Whatever is done to a valid file, our readers give a result or a message, and never a crash."""

import json
import os
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cropscout.curation.common import tables
from cropscout.curation.common.errors import UserError
from cropscout.curation.images import dji_srt, embedded
from cropscout.curation.images.exif import read_capture
from cropscout.curation.images.load import Header
from cropscout.curation.images.orientations import UPRIGHT
from cropscout.curation.labels import coco_reader, labelme
from cropscout.curation.labels.annotations import draw
from cropscout.curation.labels.decisions import read_decisions
from tests.helpers import as_base64, shape

fuzzed = settings(max_examples=int(os.getenv("FUZZ_EXAMPLES", "150")))
HEADER = Header("JPEG", (96, 64), UPRIGHT, None)
TRIANGLE = [[1, 1], [40, 5], [9, 30]]
LABELME = {
    "shapes": [
        shape("a", TRIANGLE, "polygon", group_id=1, flags={"x": True}),
        shape("b", [[5, 5], [9, 9]], "circle"),
        shape("_background_", TRIANGLE, "linestrip"),
        shape("c", [[2, 2], [5, 5]], "mask", mask=as_base64(np.ones((4, 4), np.uint8))),
    ],
    "flags": {"normal": False},
    "imagePath": "a.jpg",
    "imageWidth": 96,
    "imageHeight": 64,
}
COCO = {
    "images": [
        {"id": 1, "file_name": "a.jpg", "width": 96, "height": 64, "ignored": [[0, 0, 9, 0, 9, 9]]}
    ],
    "categories": [{"id": 1, "name": "weed"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "segmentation": outline, "bbox": [1, 1, 9, 9]}
        for outline in (
            [[1, 1, 40, 5, 9, 30]],
            {"size": [64, 96], "counts": [100, 20, 6024]},
            {"size": [64, 96], "counts": "T3d0Xl5"},
        )
    ],
}
XMP = (
    b'<x drone-dji:RelativeAltitude="+40.1" drone-dji:GimbalYawDegree="4" '
    b'drone-dji:GpsLatitude="48.1" drone-dji:GpsLongitude="11">'
    b"<sensefly:PitchAngle>3</sensefly:PitchAngle></x>"
)
SRT = (
    b"1\n00:00:00,000 --> 00:00:01,000\n2026-06-01 09:00:00.123\n"
    b"[latitude: 48.1] [longitude: 11.2] [rel_alt: 40] GPS(48,11,19M)\n"
)
DECISIONS = b'file_name,decision,label,note\na.jpg,keep,,"x, y"\nb.jpg,,normal,\n'

numbers = (
    st.sampled_from([0, -1, 1e-300, 1e7, 1e9, 2**31, 2**64, 10**400])
    | st.floats()
    | st.integers(-200, 200)
)
values = st.recursive(
    numbers
    | st.none()
    | st.booleans()
    | st.text(max_size=6)
    | st.sampled_from(["\ud800", "mask", "line", "point", "nan"]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


def places_in(content):
    keys = (
        range(len(content))
        if isinstance(content, list)
        else content
        if isinstance(content, dict)
        else ()
    )
    return [place for key in keys for place in [(content, key), *places_in(content[key])]]


@st.composite
def changed_json(draw, original):
    content = json.loads(json.dumps(original))
    for holder, key in draw(st.lists(st.sampled_from(places_in(content)), min_size=1, max_size=3)):
        holder[key] = draw(numbers | values)
    return json.dumps(content).encode()


@st.composite
def changed_bytes(draw, data):
    pieces = st.binary(max_size=3) | st.sampled_from(
        [b'"', b"\n", b"\r", b"\0", b",", b"-", b"e999", b"9" * 30, b"."]
    )
    for at, cut, new in draw(
        st.lists(st.tuples(st.integers(0, len(data)), st.integers(0, 4), pieces), max_size=4)
    ):
        data = data[:at] + new + data[at + cut :]
    return data


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "file"
    return lambda data: (path.write_bytes(data), path)[1]


def areas(label):
    drawing = draw(label, HEADER)
    for each in (label, drawing):  # as they pass between processes
        msgspec.json.decode(msgspec.json.encode(each), type=type(each))
    found = [annotation.area for _, annotation in drawing.annotations]
    assert all(0 < area <= 96 * 64 for area in found)
    return found


def fuzz(read, original, changes, expected):
    """The original must be read rightly, and a fair share of its changes must be read at all."""
    assert read(original) == expected
    results = []

    @fuzzed
    @given(changes)
    def attempt(data):
        results.append(None)
        with suppress(UserError):
            results[-1] = read(data)

    attempt()
    assert sum(map(bool, results)) > len(results) / 10 and any(each != expected for each in results)


def test_labelme(written):
    original = json.dumps(LABELME).encode()
    changes = changed_json(LABELME) | changed_bytes(original)
    fuzz(
        lambda data: areas(labelme.read_label_file(written(data))), original, changes, [231, 32, 16]
    )


def test_coco(written):
    def read(data):
        labels = coco_reader.read_coco(written(data), "coco")[0].values()
        return [area for label in labels for area in areas(label)]

    fuzz(read, json.dumps(COCO).encode(), changed_json(COCO), [546, 20, 20])


def test_xmp():
    def read(data):
        if capture := read_capture(Image.Exif(), data, (96, 64), 0):
            assert abs(capture.latitude or 0) <= 90 and 0 <= (capture.heading or 0) <= 360
            assert abs(capture.height_above_ground or 0) < 1e5
        return capture and (capture.latitude, capture.heading, capture.height_above_ground)

    fuzz(read, XMP, changed_bytes(XMP), (48.1, 4, 40.1))
    assert read(XMP.replace(b"+40.1", b"9" * 32)) == (48.1, 4, None)


def test_subtitles(written):
    def read(data):
        telemetry = dji_srt.Telemetry(written(data))
        assert all(abs(telemetry.at(seconds).latitude or 0) <= 90 for seconds in (0, 1e5))
        return telemetry.at(0).latitude

    fuzz(read, SRT, changed_bytes(SRT), 48)


def test_decisions(written):
    def read(data):
        found = [row.decision for row in read_decisions(written(data))]
        assert set(found) <= {"", "keep", "drop"}
        return found

    fuzz(read, DECISIONS, changed_bytes(DECISIONS), ["keep", ""])


@pytest.mark.parametrize(
    ("read", "megabytes"),
    [
        (labelme.read_label_file, embedded.MAX_MEGABYTES),
        (labelme.read_label_file, labelme.MAX_SHAPE_MEGABYTES),
        (lambda path: coco_reader.read_coco(path, "coco"), coco_reader.MAX_MEGABYTES),
        (dji_srt.Telemetry, dji_srt.MAX_MEGABYTES),
        (read_decisions, tables.MAX_MEGABYTES),
    ],
)
def test_a_file_past_its_limit_is_refused(written, read, megabytes):
    os.truncate(path := written(b""), megabytes * 10**6 + 1)
    with pytest.raises(UserError, match=f"limit of {megabytes} MB"):
        read(path)


@pytest.mark.parametrize(
    "read", [labelme.read_label_file, lambda path: coco_reader.read_coco(path, "")]
)
def test_endless_nesting_is_refused(written, read):
    with pytest.raises(UserError, match="recursion"):
        read(written(b"[" * 10**6))
