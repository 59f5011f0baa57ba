from dataclasses import replace

import pytest
import torch

from cropscout.model.device import Device, fastest_on
from cropscout.model.mvvt import MVVT, PAPER, Architecture, Logits
from cropscout.model.targets import ANOMALOUS, IGNORED, UNSCORED
from cropscout.model.training.batches import Batch
from cropscout.model.training.losses import model_loss, pixel_loss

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
    torch.testing.assert_close(mvvt(fine, coarse).cells, expected.movedim(-1, 2))


def test_a_coarse_token_lands_on_its_own_ground():
    mvvt, coarse = MVVT(8, Architecture(layers=0)).eval(), torch.zeros(1, 4, 6, 8)
    plain, _ = mvvt.features(torch.zeros(1, 8, 12, 8), coarse)
    coarse[0, 1, 4] = 1
    change = (mvvt.features(torch.zeros(1, 8, 12, 8), coarse)[0] - plain)[1, 0].norm(dim=-1)
    assert (change > 0.99 * change.max()).nonzero().tolist() == [[2, 8], [2, 9], [3, 8], [3, 9]]


def test_equation_14_is_a_sum_over_views_and_unscored_tokens_are_not_in_it():
    logits, targets = torch.randn(3, 2, 4, 4, requires_grad=True), torch.zeros(2, 4, 4)
    targets[0, 0], targets[:, 3] = ANOMALOUS, UNSCORED
    with torch.no_grad():
        logits[:, :, 3] = 9  # the highest, so that pooling would pick them

    def loss(readings, kind):
        batch = Batch(None, None, targets, None, torch.tensor([True, False]))
        return model_loss(Logits(readings[:, :, None], None), batch, kind)

    whole = loss(logits, "eq14")
    torch.testing.assert_close(whole, sum(loss(each[None], "cross-entropy") for each in logits))
    whole.backward()
    assert (logits.grad[:, 0, 0] < 0).all() and (logits.grad[:, 1, :3] > 0).all()
    assert (logits.grad[:, :, 3] == 0).all()


def test_the_pixel_loss_pulls_each_cell_to_its_label_and_ignores_hidden_ground():
    labels = torch.zeros(1, 8, 8, dtype=torch.uint8)
    labels[0, :2], labels[0, 2:4], labels[0, 6:] = 1, 2, IGNORED
    logits = torch.zeros(1, 3, 4, 4, requires_grad=True)
    pixel_loss(logits, labels).backward()
    anomaly, first, second = logits.grad[0].sign()[:, :, 0].tolist()
    assert anomaly == [-1, -1, 1, 0] and first == [-1, 1, 0, 0] and second == [1, -1, 0, 0]


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)],
)
def test_bfloat16_is_used_only_where_the_processor_has_it(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    with fastest_on("cpu").autocast():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == precision
