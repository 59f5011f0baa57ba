from dataclasses import replace

import pytest
import torch

from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig
from cropscout.model.detector import Detector, score_of
from cropscout.model.device import Device, fastest_on
from cropscout.model.mvvt import MVVT, PAPER, Architecture, Logits
from cropscout.model.regions import regions_of
from cropscout.model.targets import ANOMALOUS, UNSCORED
from cropscout.model.tiling import SECTION, cut
from cropscout.model.training.losses import model_loss

TINY, CPU = Architecture(layers=2, width=16, heads=2), Device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_papers_is_mvvt_4_128_8_with_windows_shifted_in_turn():
    layers = [layer.attention for layer in MVVT(32, PAPER).layers]
    assert [layer.shift for layer in layers] == [0, 2, 0, 2]
    sizes = {(layer.attention.qkv.in_features, layer.attention.heads) for layer in layers}
    assert sizes == {(128, 8)}


def test_one_head_reads_the_summed_views_and_each_view():
    mvvt = MVVT(8, replace(TINY, gelu_head=False))
    fine, coarse = torch.randn(3, 6, 10, 8), torch.randn(3, 3, 5, 8)
    (first, second), head = mvvt.features(fine, coarse)[0], torch.nn.Sequential(*mvvt.head)
    expected = torch.stack([head(first + second), head(first), head(second)])
    torch.testing.assert_close(mvvt(fine, coarse).tokens, expected)


def test_a_coarse_token_lands_on_its_own_ground():
    mvvt, coarse = MVVT(8, Architecture(layers=0)).eval(), torch.zeros(1, 4, 6, 8)
    plain, _ = mvvt.features(torch.zeros(1, 8, 12, 8), coarse)
    coarse[0, 1, 4] = 1
    change = (mvvt.features(torch.zeros(1, 8, 12, 8), coarse)[0] - plain)[1, 0].norm(dim=-1)
    assert (change > 0.99 * change.max()).nonzero().tolist() == [[2, 8], [2, 9], [3, 8], [3, 9]]


def test_equation_14_is_a_sum_over_views_and_unscored_tokens_are_not_in_it():
    logits, targets = torch.randn(3, 2, 4, 4, 1, requires_grad=True), torch.zeros(2, 4, 4)
    targets[0, 0], targets[:, 3] = ANOMALOUS, UNSCORED
    with torch.no_grad():
        logits[:, :, 3] = 9  # the highest, so that pooling would pick them

    def loss(readings, kind):
        return model_loss(Logits(readings, None), targets, torch.tensor([True, False]), kind)

    whole = loss(logits, "eq14")
    torch.testing.assert_close(whole, sum(loss(each[None], "cross-entropy") for each in logits))
    whole.backward()
    assert (logits.grad[:, 0, 0] < 0).all() and (logits.grad[:, 1, :3] > 0).all()
    assert (logits.grad[:, :, 3] == 0).all()


def test_an_anomaly_across_a_border_is_one_region_with_the_same_score():
    detector, found = Detector(Backbone(BackboneConfig(PATCHES), CPU), MVVT(8, TINY)), []
    for left in (10, 47):
        logits = torch.full((16, 96), -4.0)
        logits[6:8, left : left + 2] = 9
        boxes = cut(16, 96, SECTION)
        heat = detector.joined(boxes, [logits[box.slices()] for box in boxes]).numpy()
        [region] = regions_of(heat, score_of(heat), (960, 160))
        assert region.centre == pytest.approx((10 * left + 10, 70), abs=0.2)
        found.append(region.score)
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)],
)
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    with fastest_on("cpu").autocast():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == precision
