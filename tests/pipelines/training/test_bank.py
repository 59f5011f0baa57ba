import cv2
import numpy as np
import pytest

from cropscout import import_labelme
from cropscout.curation.common.parallel import untracked
from cropscout.curation.images.orientations import LOSSLESS, Orientation, allowed_orientations
from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig
from cropscout.model.device import Device
from cropscout.model.targets import ANOMALOUS, IGNORED, NORMAL, Shapes
from cropscout.model.tiling import Box
from cropscout.pipelines.dataset.examples import examples_of
from cropscout.pipelines.features.distributed import ProcessGroup
from cropscout.pipelines.features.embedder import Embedder, OrientedSection, Sizing
from cropscout.pipelines.features.token_cache import TokenCache
from cropscout.pipelines.training.bank import Bank, CacheRequest, oriented_shapes
from tests.helpers import save_image, save_label, shape

ALL = [*allowed_orientations(LOSSLESS), Orientation(True, 1, 30), Orientation(False, 0, -17)]
SIZE, CORNERS = (560, 300), [(330, 40), (520, 70), (410, 120), (350, 250)]


class Averager(Backbone):
    """Its tokens are mean colours, so that one can see which pixels they came from."""

    def __init__(self):
        super().__init__(BackboneConfig(PATCHES), Device("cpu"))
        self.patch, self.width, self.passes = 4, 3, []

    def forward(self, sections):
        self.passes += [1] * len(sections)
        return [
            [128 + 64 * view.unflatten(2, (3, -1)).mean(3) for view in views]
            for views in super().forward(sections)
        ]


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
    examples = examples_of(opened.coco, opened.coco.images, [""] * 4)
    requests = [CacheRequest(each, ALL if each.anomalous else ALL[:1]) for each in examples]

    def build(budget):
        cache = TokenCache(tmp_path / "tokens", budget, Averager())
        embedder = Embedder(Averager(), Sizing(0.5), opened.views(), True, cache)
        bank = Bank(requests, [], embedder, 0)
        bank.fill(ProcessGroup(), untracked)
        banked = (each for each in examples if each.frame.id in bank.sections)
        frames = {each.frame.id: bank.training_frame(each, 1, ["anomaly"], []) for each in banked}
        return frames, len(embedder.backbone.passes)

    return build


def test_shapes_follow_their_pixels_through_every_mirror_and_rotation(bank_of):
    orientations = bank_of(1e9)[0][1].orientations
    marked = [each for oriented in orientations for each in oriented if each.anomalous_tokens()]
    assert len({each.targets.tobytes() + bytes(each.targets.shape) for each in marked}) == len(ALL)
    for section in marked:
        fine, coarse = (view[..., 0] for view in section.tokens())
        assert fine[section.targets == ANOMALOUS].mean() > 180
        assert (fine[section.targets == NORMAL] < 128).all()
        white, labels = section.pixels()[..., 0] > 128, section.labels()
        assert (white != (labels == 1))[labels != IGNORED].sum() < 0.1 * (labels == 1).sum()
        assert np.abs(cv2.resize(fine.astype(float), coarse.shape[::-1]) - coarse).max() < 64


def test_the_corners_that_a_free_rotation_fills_are_not_scored():
    section = OrientedSection(Box(4, 6, 20, 20), Orientation(degrees=40))
    turned = oriented_shapes(Shapes([], []), section, 1).painted((20, 20))
    assert (turned[[0, 0, -1, -1], [0, -1, 0, -1]] == IGNORED).all()
    assert not turned[4:16, 4:16].any()


def test_cached_tokens_are_not_made_again_unless_damaged(bank_of, tmp_path):
    assert [bank_of(1e9)[1], bank_of(1e9)[1]] == [26, 0]
    cut, zeroed, *_ = (tmp_path / "tokens").iterdir()
    cut.write_bytes(b"cut")
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    assert bank_of(1e9)[1] == 2


def test_a_small_budget_is_kept_and_is_shared_by_the_classes(bank_of, tmp_path):
    bank_of(1e9)
    bank, _ = bank_of(520_000)
    assert sum(path.stat().st_size for path in (tmp_path / "tokens").iterdir()) <= 520_000
    assert len(bank[1].orientations) >= 2 and len(bank) >= 3
