import cv2
import numpy as np
import pytest

from cropscout.curation.common.file_cache import FileCache
from cropscout.curation.common.parallel import untracked
from cropscout.curation.overlap import graph
from cropscout.curation.overlap.features import PictureFeatures, features_of_ground
from tests.helpers import field_picture

FIELD, OTHER = (field_picture(seed, (600, 400)) for seed in (0, 1))


@pytest.fixture
def pairs_of(tmp_path):
    def find(images):
        pictures = [
            PictureFeatures(str(key), each.shape[1::-1], features_of_ground(each))
            for key, each in enumerate(images)
        ]
        known = FileCache(tmp_path / "matches.json")
        return graph.overlap_graph(pictures, np.zeros((0, 2), int), known, untracked).pairs.tolist()

    return find


@pytest.mark.parametrize(
    "second",
    [
        FIELD[:200, 220:520],
        FIELD[6:194, 9:291],
        FIELD[:200, 100:400] // 2,
        cv2.resize(FIELD[:300, :450], (300, 200), interpolation=cv2.INTER_AREA),
        cv2.warpAffine(FIELD, cv2.getRotationMatrix2D((250, 200), 40, 1), (600, 400))[
            100:300, 100:400
        ],
    ],
    ids=["a quarter shared", "cropped", "darker", "from higher up", "turned"],
)
def test_shared_ground_is_found(pairs_of, second):
    assert pairs_of([FIELD[:200, :300], OTHER[:200, :300], second]) == [[0, 2]]


def test_a_timestamp_and_a_logo_join_nothing(pairs_of):
    images = [each[:200, x : x + 300].copy() for each in (FIELD, OTHER) for x in (0, 300)]
    for image in images:
        image[:28] = image[-28:] = 0
        for y in (20, 192):
            cv2.putText(image, "2026-06-01 ISO 100 GPS 17", (4, y), 0, 0.6, (255, 255, 255), 2)
    assert pairs_of(images) == []


def test_blank_and_tiny_pictures_match_nothing(pairs_of):
    blank = np.full((200, 300, 3), 90, np.uint8)
    assert pairs_of([blank, blank, FIELD[:1, :1], FIELD[:3, :500]]) == []


def test_the_pairs_that_are_tried_grow_with_the_pictures(pairs_of, monkeypatch):
    strip, tried, match = field_picture(2, (6200, 96)), [], graph.match_pictures
    monkeypatch.setattr(graph, "match_pictures", lambda *each: tried.append(1) or match(*each))
    found = pairs_of([strip[:, x : x + 96] for x in range(0, 6000, 40)])
    assert all([at, at + 1] in found for at in range(149)) and len(tried) < 8 * 150
    assert all(second - first < 3 for first, second in found)
