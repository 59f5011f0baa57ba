import pytest

from cropscout.curation.labels.pairing import Suggester, pair


@pytest.mark.parametrize(
    ("labels", "images", "expected"),
    [
        ({"a.json": "old.jpg"}, ["a.JPG", "old.jpg"], {"a.json": "a.JPG"}),
        ({"a.json": "C:\\x\\a.png"}, ["a.jpg", "a.png"], {"a.json": "a.png"}),
        ({"caf\u00e9.json": ""}, ["cafe\u0301.jpg"], {"caf\u00e9.json": "cafe\u0301.jpg"}),
        ({"j/x.json": "..\\p\\a.jpg"}, ["p/a.jpg", "q/a.jpg"], {"j/x.json": "p/a.jpg"}),
        ({"j/a.json": "D:\\old\\a.jpg"}, ["p/a.jpg"], {"j/a.json": "p/a.jpg"}),
        (
            {"labels/f1/a.json": "a.jpg", "labels/f2/a.json": "a.jpg"},
            ["images/f1/a.jpg", "images/f2/a.jpg"],
            {"labels/f1/a.json": "images/f1/a.jpg", "labels/f2/a.json": "images/f2/a.jpg"},
        ),
        (
            {"labels/f1/a.json": "a.jpg", "labels/f2/a.json": "a.jpg"},
            ["images/f2/a.jpg"],
            {"labels/f2/a.json": "images/f2/a.jpg"},
        ),
        # The same name in another flight is another picture.
        ({"f1/a.json": "a.jpg"}, ["f1/b.jpg", "f2/a.jpg"], {}),
        (
            {"f1/a.json": "a.jpg", "f2/b.json": ""},
            ["f2/a.jpg", "f2/b.jpg"],
            {"f2/b.json": "f2/b.jpg"},
        ),
        ({"labels/f1/a.json": "a.jpg"}, ["images/f1/b.jpg", "images/f2/a.jpg"], {}),
        ({"a.json": "../../etc/b.jpg"}, ["c.jpg"], {}),
    ],
)
def test_labels_find_their_images(labels, images, expected):
    assert pair(labels, images).images == expected


@pytest.mark.parametrize(
    ("labels", "images", "problem"),
    [
        ({"j/a.json": "a.jpg"}, ["p/a.jpg", "q/a.jpg"], "ambiguous_pair"),
        ({"a.json": "a.tif"}, ["a.jpg", "a.png"], "ambiguous_pair"),
        ({"a copy.json": "a.jpg", "a.json": "a.jpg"}, ["a.jpg"], "duplicate_label"),
    ],
)
def test_nothing_is_guessed_between_two(labels, images, problem):
    pairs, first = pair(labels, images), next(iter(labels))
    assert first not in pairs.images
    assert pairs.refused[first][0] == problem


@pytest.mark.parametrize(
    ("orphan", "partner"),
    [
        ("f/DJI_0042 (1).json", "f/DJI_0042.JPG"),
        ("f/dji-42.JPG.json", "f/DJI_0042.JPG"),
        ("f/DJI_0042a.json", "f/DJI_0042.JPG"),
        ("f/DJI_0043.json", None),
    ],
)
def test_an_orphan_gets_a_likely_partner_but_not_a_neighbour(orphan, partner):
    found = Suggester(["f/DJI_0042.JPG", "g/DJI_0042.JPG", "f/DJI_0044.JPG"]).partner(orphan)
    assert found == partner
