import numpy as np
import pytest
import torch

from model.device import fastest_on
from model.losses import model_loss, pool, view_loss
from model.metrics import auroc
from model.mvvt import MVVT, Architecture
from model.targets import ANOMALOUS, UNSCORED
from model.trainer import Section, TrainingFrame, fit
from model.trunk import Tokens

TINY = Architecture(layers=2, width=16, heads=2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_default_is_mvvt_4_128_8_with_windows_shifted_in_turn():
    layers = [layer.attention for layer in MVVT(32, Architecture()).layers]
    assert [layer.shift for layer in layers] == [0, 2, 0, 2]
    assert {(layer.attention.qkv.in_features, layer.attention.heads) for layer in layers} == {
        (128, 8)
    }


def test_one_head_reads_the_summed_views_and_each_view():
    mvvt, fine, coarse = MVVT(8, TINY).eval(), torch.randn(3, 6, 10, 8), torch.randn(3, 3, 5, 8)
    first, second = mvvt.features(fine, coarse)
    summed, views = mvvt(fine, coarse)
    torch.testing.assert_close(summed, mvvt.head(first + second)[..., 0])
    torch.testing.assert_close(views[1], mvvt.head(second)[..., 0])


def test_a_coarse_token_lands_on_its_own_ground():
    mvvt, coarse = MVVT(8, Architecture(layers=0)).eval(), torch.zeros(1, 4, 6, 8)
    plain = mvvt.features(torch.zeros(1, 8, 12, 8), coarse)
    coarse[0, 1, 4] = 1
    change = (mvvt.features(torch.zeros(1, 8, 12, 8), coarse) - plain)[1, 0].norm(dim=-1)
    assert (change > 0.99 * change.max()).nonzero().tolist() == [[2, 8], [2, 9], [3, 8], [3, 9]]


def test_the_loss_is_a_sum_over_views_and_unscored_tokens_are_not_in_it():
    logits = torch.randn(3, 2, 4, 4, requires_grad=True)
    targets, flagged = torch.zeros(2, 4, 4), torch.tensor([False, False])
    targets[0, 0], targets[:, 3] = ANOMALOUS, UNSCORED
    with torch.no_grad():
        logits[:, :, 3] = 9  # the highest, so that pooling would pick them
    loss = model_loss(logits[2], logits[:2], targets, flagged)
    torch.testing.assert_close(loss, sum(view_loss(each, targets, flagged) for each in logits))
    loss.backward()
    assert (logits.grad[:, 0, 0] < 0).all() and (logits.grad[:, 1, :3] > 0).all()
    assert (logits.grad[:, :, 3] == 0).all()


def made_up_frame(random, anomalous, flagged=False, copies=1, draws=None):
    """Its anomaly is a block of tokens with one channel raised."""
    fine, targets = random.normal(size=(16, 32, 8)), np.zeros((16, 32), np.int8)
    if anomalous:
        top, left = random.integers((13, 29))
        fine[top : top + 3, left : left + 3, 0] += 6
        targets[top : top + 3, left : left + 3] = 0 if flagged else ANOMALOUS
    tokens = Tokens(fine.astype(np.float16), fine[::2, ::2].astype(np.float16))

    def load():
        if draws is not None:
            draws.append(copies)
        return tokens

    return TrainingFrame([Section(load, targets)], copies, flagged and anomalous)


@pytest.mark.parametrize("flagged", [False, True], ids=["shapes", "flags alone"])
def test_training_learns_to_rank_unseen_frames(flagged):
    random, mvvt, classes = np.random.default_rng(0), MVVT(8, TINY), [True, False] * 20
    list(fit(mvvt, [made_up_frame(random, each, flagged) for each in classes], steps=120, seed=0))
    unseen = [made_up_frame(random, each).sections[0].tokens() for each in classes]
    fine, coarse = (torch.tensor(np.stack(view)).float() for view in zip(*unseen, strict=True))
    assert auroc(classes, pool(mvvt(fine, coarse)[0]).detach()) > 0.95


def test_frames_are_drawn_by_their_copies():
    random, draws = np.random.default_rng(0), []
    frames = [made_up_frame(random, True, copies=copies, draws=draws) for copies in (0, 1, 3)]
    list(fit(MVVT(8, TINY), frames, steps=20, seed=0))
    assert draws.count(0) == 0
    assert draws.count(3) / len(draws) == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)],
)
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    with fastest_on("cpu").autocast():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == precision
