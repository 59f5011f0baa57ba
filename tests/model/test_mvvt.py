from dataclasses import replace

import numpy as np
import pytest
import torch

from model import locator
from model.batches import Section, TrainingFrame
from model.detector import Detector, score_of
from model.device import Device, fastest_on
from model.losses import model_loss
from model.metrics import auroc
from model.mvvt import MVVT, PAPER, Architecture, Logits
from model.regions import regions_of
from model.targets import ANOMALOUS, UNSCORED
from model.tiling import SECTION, Box, cut
from model.trainer import average, fit
from model.trunk import PATCHES, Tokens, Trunk, TrunkChoice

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


def made_up_frame(random, anomalous, flagged=False, copies=1, draws=None):
    """Its anomaly is a block of tokens with one channel raised."""
    fine, targets = random.normal(size=(16, 16, 8)), np.zeros((16, 16), np.int8)
    if anomalous:
        top, left = random.integers((13, 13))
        fine[top : top + 3, left : left + 3, -1] += 6
        targets[top : top + 3, left : left + 3] = 0 if flagged else ANOMALOUS
    tokens = Tokens(fine.astype(np.float16), fine[::2, ::2].astype(np.float16))

    def load():
        if draws is not None:
            draws.append(copies)
        return tokens

    return TrainingFrame([[Section(load, targets)]], copies, anomalous, flagged and anomalous)


@pytest.mark.parametrize(
    ("architecture", "flagged"),
    [(TINY, 0), (TINY, 40), (TINY, 20), (replace(PAPER, layers=1, width=16, heads=2), 40)],
    ids=["shapes", "flags alone", "a mix", "class token"],
)
def test_training_learns_to_rank_unseen_frames(architecture, flagged, monkeypatch):
    monkeypatch.setattr(locator, "STEPS", 60)
    random, mvvt, classes = np.random.default_rng(0), MVVT(8, architecture), [True, False] * 20
    frames = [made_up_frame(random, each, at < flagged) for at, each in enumerate(classes)]
    list(fit(mvvt, frames, [], 100, 0, CPU))
    detector = Detector(Trunk(TrunkChoice(PATCHES), CPU), mvvt)
    unseen = [made_up_frame(random, each).looks[0][0].tokens() for each in classes]
    scores = [score_of(detector.heat([Box(0, 0, 16, 16)], [each])) for each in unseen]
    assert auroc(classes, scores) > (0.75 if architecture.class_token else 0.95)


def test_frames_are_drawn_by_their_copies():
    random, draws = np.random.default_rng(0), []
    frames = [made_up_frame(random, True, copies=copies, draws=draws) for copies in (0, 1, 3)]
    list(fit(MVVT(8, TINY), frames, [], 10, 0, CPU))
    assert draws.count(0) == 0
    assert draws.count(3) / len(draws) == pytest.approx(0.75, abs=0.07)


def test_training_stops_after_three_setbacks_and_keeps_the_weights_before_them(monkeypatch):
    random, mvvt, figures = np.random.default_rng(0), MVVT(8, TINY), [0.8, 0.9, 0.89, 0.7, 0.7, 0.7]
    monkeypatch.setattr("model.trainer._check", lambda *_: figures.pop(0))
    frames = [made_up_frame(random, each) for each in (True, False)]
    weights = [mvvt.head[1].weight.clone() for _ in fit(mvvt, frames, frames, 16, 0, CPU)]
    assert len(weights) == 12
    assert mvvt.head[1].weight.equal(weights[5]) and not weights[5].equal(weights[11])


def test_members_are_averaged():
    first, second = MVVT(8, TINY), MVVT(8, TINY)
    weights = [each.embeddings[0].weight for each in (first, second, average([first, second]))]
    torch.testing.assert_close(weights[2], (weights[0] + weights[1]) / 2)


def test_an_anomaly_across_a_border_is_one_region_with_the_same_score():
    detector, found = Detector(Trunk(TrunkChoice(PATCHES), CPU), MVVT(8, TINY)), []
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
