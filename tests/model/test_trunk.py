import os

import numpy as np
import pytest
import torch

from model import onnx_graphs
from model.device import Device
from pipelines.survey import paint_frame
from pipelines.trunks import pretrained_trunk
from tests.helpers import SMALL_TRUNK

PIXELS, _ = paint_frame(1, 1, (256, 256))


@pytest.fixture(scope="module")
def exact():
    return pretrained_trunk(SMALL_TRUNK, Device("cpu"))


def test_the_tokens_are_timms_own_from_two_depths(exact):
    batch = ((torch.tensor(PIXELS) - exact.mean) / exact.std).permute(2, 0, 1)[None]
    taps = exact.network.forward_intermediates(batch, [8, 11], norm=True, intermediates_only=True)
    [(fine, _)] = exact([[torch.tensor(PIXELS)]])
    torch.testing.assert_close(fine, torch.cat(taps, 1)[0].permute(1, 2, 0), atol=1e-3, rtol=0)


def test_int8_stays_close_and_a_damaged_graph_is_built_again(exact, monkeypatch, tmp_path):
    graph = tmp_path / "graph.onnx"
    monkeypatch.setattr(onnx_graphs, "_kept", lambda name: graph)
    graph.write_bytes(b"damaged")
    fast = pretrained_trunk(SMALL_TRUNK, Device("cpu", int8=True))
    a, b = (trunk.embed([[PIXELS]])[0].fine.astype(float) for trunk in (exact, fast))
    cosines = (a * b).sum(2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)
    assert 0.9 < cosines.mean() < 0.99999
    assert graph.stat().st_size > 1e6 and fast.identity != exact.identity
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
