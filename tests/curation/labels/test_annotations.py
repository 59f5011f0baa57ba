import numpy as np
import pytest
from PIL import Image

from cropscout.curation.images.load import read_header
from cropscout.curation.labels.annotations import draw
from cropscout.curation.labels.labelme import read_label_file
from tests.helpers import as_base64, painted, save_image, save_label, shape


@pytest.fixture
def drawn(tmp_path):
    def build(*shapes, size=(96, 64), orientation=1):
        exif = Image.Exif()
        exif[274] = orientation
        header = read_header(save_image(tmp_path / "a.jpg", exif=exif))
        return draw(read_label_file(save_label(tmp_path / "a.json", shapes, size)), header)

    return build


DIAMOND = [(20, 10), (30, 20), (20, 30), (10, 20)]


@pytest.mark.parametrize(
    ("kind", "points", "area", "bbox"),
    [
        ("polygon", DIAMOND, 200, [10, 10, 20, 20]),
        (None, DIAMOND, 200, [10, 10, 20, 20]),
        ("oriented_rectangle", DIAMOND, 200, [10, 10, 20, 20]),
        ("rotation", DIAMOND, 200, [10, 10, 20, 20]),
        ("quadrilateral", DIAMOND, 200, [10, 10, 20, 20]),
        ("rectangle", [(30, 10), (10, 20)], 200, [10, 10, 20, 10]),
        ("rectangle", [(10, 10), (30, 10), (30, 20), (10, 20)], 200, [10, 10, 20, 10]),
        ("circle", [(30, 30), (42, 46)], 1257, [10, 10, 40, 40]),
        ("point", [(30, 30)], 79, [25, 25, 10, 10]),
        ("line", [(10, 20), (50, 20)], 400, [10, 15, 40, 10]),
        ("linestrip", [(10, 20), (50, 20), (50, 50)], 675, [10, 15, 45, 35]),
        ("rectangle", [(-20, 50), (10, 500)], 140, [0, 50, 10, 14]),
        ("polygon", [(0, 0), (200, 40), (200, 0), (0, 40)], 1997, [0, 0, 96, 40]),
    ],
)
def test_each_type_covers_its_ground(drawn, kind, points, area, bbox):
    [(_, annotation)] = drawn(shape("weed", points, kind, direction=1.2)).annotations
    assert annotation.area == pytest.approx(area, rel=0.05)
    assert annotation.bbox == pytest.approx(bbox, abs=2)
    ys, xs = np.nonzero(painted(annotation.polygons()))
    assert annotation.area == len(xs)
    assert annotation.bbox == [xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1]


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_keeps_every_pixel_and_hole(drawn, seed):
    patch = (np.random.default_rng(seed).random((20, 30)) < 0.75).astype(np.uint8)
    [(_, annotation)] = drawn(
        shape("a", [(7, 9), (36, 28)], "mask", mask=as_base64(patch))
    ).annotations
    expected = np.zeros((64, 96), bool)
    expected[9:29, 7:37] = patch
    assert (painted(annotation.polygons()) == expected).all()


def test_holes_survive_clipping_and_a_background(drawn):
    patch = np.kron(np.random.default_rng(1).random((10, 15)) < 0.7, np.ones((4, 4), np.uint8))
    mask = shape("a", [(50, 9), (109, 48)], "mask", mask=as_base64(patch))
    [(_, annotation)] = drawn(mask, shape("_background_", [(60, 20), (70, 25)])).annotations
    expected = np.zeros((64, 110), bool)
    expected[9:49, 50:] = patch
    expected[20:25, 60:70] = False
    assert (painted(annotation.polygons()) == expected[:, :96]).all()


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (shape("weed", [(1, 1), (5, 5)], "polygon"), "has 2 points; a polygon needs 3"),
        (shape("weed", DIAMOND, "cuboid"), "covers no ground"),
        (shape("weed", DIAMOND, "points"), "covers no ground"),
        (shape("weed", [(1, 1), (float("nan"), 5)]), "not two finite numbers"),
        (shape("weed", [(1, 1), (1e9, 5)]), "coordinate of 1e+09"),
        (shape("weed", [(200, 200), (300, 300)]), "covers no pixel"),
        (shape("weed", [(5, 5), (5, 5)], "line"), "covers no pixel"),
        (shape("weed", [(1, 1), (5, 5)], "mask", mask="?"), "not a base64 PNG"),
        (shape(None), "has no label"),
        ("weed", "has no label"),
    ],
)
def test_a_bad_shape_is_named_and_the_rest_are_kept(drawn, bad, reason):
    drawing = drawn(shape("crop"), bad)
    assert [label for label, _ in drawing.annotations] == ["crop"]
    [note] = drawing.notes
    assert note.detail.startswith("shape 2 (") and reason in note.detail


def test_shapes_that_share_label_and_group_are_one_object(drawn):
    other = [(50, 10), (60, 20)]
    drawing = drawn(
        shape(group_id=0, description="left", flags={"small": True}),
        shape("Weed ", other, group_id=0, text="right", flags={"small": False}),
        shape("crop", group_id=0),
        shape(group_id=None),
        shape(group_id=None),
    )
    assert [each.area for _, each in drawing.annotations] == [300, 200, 200, 200]
    first = drawing.annotations[0][1]
    assert (first.group_id, first.description, first.flags) == (0, "left\nright", {"small": True})


def test_background_cuts_earlier_shapes_and_ignore_is_no_class(drawn):
    hole = shape("_background_", [(15, 12), (20, 18)])
    drawing = drawn(shape(), hole, shape("crop"), shape("__ignore__", [(50, 0), (60, 10)]))
    assert [(label, each.area) for label, each in drawing.annotations] == [
        ("weed", 170),
        ("crop", 200),
    ]
    assert drawing.labels == ["weed", "crop"]
    assert painted(drawing.ignored).sum() == 100


@pytest.mark.parametrize(
    ("size", "points"),
    [
        ((64, 96), [(44, 10), (54, 30)]),
        ((96, 64), [(10, 10), (30, 20)]),
        (None, [(10, 10), (30, 20)]),
    ],
    ids=["upright points", "raw points", "no stated size"],
)
def test_the_stated_size_tells_whether_points_are_upright(drawn, size, points):
    drawing = drawn(shape(points=points), size=size, orientation=6)
    assert drawing.annotations[0][1].bbox == [44, 10, 10, 20]
    assert not drawing.notes


def test_a_half_turn_cannot_be_told_and_is_logged(drawn):
    assert [note.problem for note in drawn(shape(), orientation=3).notes] == ["exif_rotation"]


def test_another_stated_size_is_recorded_and_shapes_are_rescaled(drawn):
    drawing = drawn(shape(), size=(192, 128))
    assert (drawing.stated_size, drawing.annotations[0][1].bbox) == ((192, 128), [5, 5, 10, 5])
