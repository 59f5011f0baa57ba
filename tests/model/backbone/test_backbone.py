import os

import numpy as np
import pytest
import timm
import torch

from cropscout.model.backbone import onnx
from cropscout.model.backbone.smoothquant import can_smooth, smoothquant
from cropscout.model.device import Device
from cropscout.pipelines.demo.survey import paint_frame
from cropscout.pipelines.features.load_backbone import pretrained_backbone
from tests.helpers import SMALL_BACKBONE

PIXELS, _ = paint_frame(1, 1, (256, 256))


@pytest.fixture(scope="module")
def exact():
    return pretrained_backbone(SMALL_BACKBONE, Device("cpu"))


def test_the_tokens_are_timms_own_from_two_depths(exact):
    batch = ((torch.tensor(PIXELS) - exact.mean) / exact.std).permute(2, 0, 1)[None]
    taps = exact.network.forward_intermediates(batch, [8, 11], norm=True, intermediates_only=True)
    [(fine, _)] = exact([[torch.tensor(PIXELS)]])
    torch.testing.assert_close(fine, torch.cat(taps, 1)[0].permute(1, 2, 0), atol=1e-3, rtol=0)


def test_smoothed_blocks_compute_the_same():
    torch.manual_seed(0)
    network = timm.models.VisionTransformer(embed_dim=32, depth=2, num_heads=4, init_values=0.5)
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.4)
    samples, tokens = torch.randn(2, 3, 9, 32)
    assert can_smooth(network)
    smoothed = smoothquant(network, samples)
    assert not torch.allclose(smoothed.blocks[0].qkv.weight, network.blocks[0].attn.qkv.weight)
    torch.testing.assert_close(
        smoothed.blocks(tokens), network.blocks(tokens), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    "unusual", [{"qk_norm": True}, {"qkv_bias": False}, {"mlp_layer": timm.layers.SwiGLUPacked}]
)
def test_other_blocks_are_not_smoothed(unusual):
    assert not can_smooth(timm.models.VisionTransformer(embed_dim=24, depth=1, **unusual))


def test_int8_stays_close_and_a_damaged_graph_is_built_again(exact, monkeypatch, tmp_path):
    graph = tmp_path / "graph.onnx"
    monkeypatch.setattr(onnx, "_kept", lambda name: graph)
    graph.write_bytes(b"damaged")
    fast = pretrained_backbone(SMALL_BACKBONE, Device("cpu", int8=True))
    assert 0.99 < similarity(exact, fast) < 0.99999
    assert graph.stat().st_size > 1e6 and fast.identity != exact.identity
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def similarity(*backbones):
    a, b = (backbone.embed([[PIXELS]])[0].fine.astype(float) for backbone in backbones)
    return ((a * b).sum(2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)).mean()
