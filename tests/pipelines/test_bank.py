import cv2
import numpy as np
import pytest

from curation.orientations import LOSSLESS, allowed_orientations
from curation.parallel import untracked
from model.targets import ANOMALOUS, NORMAL
from model.trunk import Tokens
from pipelines import import_labelme
from pipelines.bank import Example, fill_bank, plan_bank
from pipelines.embedding import Embedder
from pipelines.token_cache import TokenCache
from tests.helpers import save_image, save_label, shape

ALL = allowed_orientations(LOSSLESS)
SIZE, CORNERS = (560, 300), [(330, 40), (520, 70), (410, 120), (350, 250)]


class Averager:
    """A trunk whose tokens are mean colours, so that one can see which pixels they came from."""

    name, device, patch, passes = "averager", "cpu", 4, 0

    def embed(self, *views):
        self.passes += 1
        means = (
            cv2.resize(view, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
            for view in views
        )
        return Tokens(*(each.astype(np.float16) for each in means))


@pytest.fixture
def bank_of(source, workspace, tmp_path):
    """Black frames of two sections, in two views; the first has a white anomaly."""
    for number in range(4):
        pixels = np.full((*SIZE[::-1], 3), number, np.uint8)
        if number == 0:
            cv2.fillPoly(pixels, [np.array(CORNERS)], (255, 255, 255))
        save_image(source / f"{number}.png", pixels)
        save_image(tmp_path / f"second/{number}.png", pixels[::2, ::2])
        save_label(
            source / f"{number}.json",
            [] if number else [shape("anomaly", CORNERS, "polygon")],
            SIZE,
        )
    opened = import_labelme(source, workspace, second_view=tmp_path / "second").workspace
    shapes = opened.coco.annotations_by_frame()
    examples = [
        Example(each, shapes[each.id], 1, ALL if each.anomalous else ALL[:1])
        for each in opened.coco.images
    ]

    def build(budget):
        cache = TokenCache(tmp_path / "tokens", budget, channels=3)
        embedder = Embedder(Averager(), 0.5, opened.views(), True, cache)
        plan = plan_bank(examples, 0, embedder, cache)
        return fill_bank(examples, plan, embedder, cache, untracked), embedder.trunk.passes

    return build


def test_shapes_follow_their_pixels_through_every_mirror_and_rotation(bank_of):
    bank, _ = bank_of(1e9)
    assert (
        len(
            {
                section.targets.tobytes() + bytes(section.targets.shape)
                for section in bank[0].sections
            }
        )
        == 16
    )
    for section in bank[0].sections:
        fine, coarse = (view[..., 0] for view in section.tokens())
        assert (section.targets[fine > 128] == ANOMALOUS).all() and (fine > 128).any()
        assert (fine[section.targets == NORMAL] < 64).all()
        assert (fine[section.targets == ANOMALOUS] > 0).all()
        assert np.abs(cv2.resize(fine.astype(float), coarse.shape[::-1]) - coarse).max() < 64


def test_cached_tokens_are_not_made_again_unless_damaged(bank_of, tmp_path):
    assert [bank_of(1e9)[1], bank_of(1e9)[1]] == [22, 0]
    next((tmp_path / "tokens").iterdir()).write_bytes(b"cut")
    assert bank_of(1e9)[1] == 1


def test_a_small_budget_is_kept_and_is_shared_by_the_classes(bank_of, tmp_path):
    bank_of(1e9)
    bank, _ = bank_of(70_000)
    assert sum(path.stat().st_size for path in (tmp_path / "tokens").iterdir()) <= 70_000
    assert len(bank[0].sections) >= 2 and len(bank) >= 3
