import json
import os

import numpy as np
import pytest
import timm
import torch

from curation.files import write_json
from model import onnx_graphs
from model.device import Device
from model.evening import can_even, evened
from pipelines.runs import find_run
from pipelines.survey import paint_frame
from pipelines.trunks import pretrained_trunk
from pipelines.weights import load_run
from pipelines.workspace import Workspace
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


def test_evened_blocks_compute_the_same():
    torch.manual_seed(0)
    network = timm.models.VisionTransformer(embed_dim=32, depth=2, num_heads=4, init_values=0.5)
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.4)
    samples, tokens = torch.randn(2, 3, 9, 32)
    assert can_even(network)
    even = evened(network, samples)
    assert not torch.allclose(even.blocks[0].qkv.weight, network.blocks[0].attn.qkv.weight)
    torch.testing.assert_close(even.blocks(tokens), network.blocks(tokens), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "unusual", [{"qk_norm": True}, {"qkv_bias": False}, {"mlp_layer": timm.layers.SwiGLUPacked}]
)
def test_other_blocks_are_not_evened(unusual):
    assert not can_even(timm.models.VisionTransformer(embed_dim=24, depth=1, **unusual))


def test_int8_stays_close_and_a_damaged_graph_is_built_again(exact, monkeypatch, tmp_path):
    graph = tmp_path / "graph.onnx"
    monkeypatch.setattr(onnx_graphs, "_kept", lambda name: graph)
    graph.write_bytes(b"damaged")
    fast = pretrained_trunk(SMALL_TRUNK, Device("cpu", int8=True))
    assert 0.99 < likeness(exact, fast) < 0.99999
    assert graph.stat().st_size > 1e6 and fast.identity != exact.identity
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize(("device", "kept"), [("cpu int8", True), ("cuda bfloat16", False)])
def test_a_run_of_format_2_keeps_the_rounding_that_it_was_trained_in(exact, field, device, kept):
    path = field / "runs/run-1/settings.json"
    write_json(path, json.loads(path.read_bytes()) | {"format_version": 2, "device": device})
    trunk = load_run(find_run(Workspace(field), None), "cpu").detector.trunk
    assert trunk.device.int8 and (likeness(exact, trunk) < 0.98) == kept


def likeness(*trunks):
    a, b = (trunk.embed([[PIXELS]])[0].fine.astype(float) for trunk in trunks)
    return ((a * b).sum(2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)).mean()
