import numpy as np
import pytest
import torch

from cropscout.model import pixel_view
from cropscout.model.backbone.embedding import PATCHES, Backbone, BackboneConfig
from cropscout.model.detector import Detector
from cropscout.model.device import Device
from cropscout.model.mvvt import MVVT, Architecture
from cropscout.model.pixel_view import PixelArchitecture, PixelView

BARE = Backbone(BackboneConfig(PATCHES), Device("cpu"))


def small_view(**options):
    torch.manual_seed(0)
    return PixelView(PixelArchitecture("test_resnet", **options), weights=False).eval()


@pytest.mark.parametrize("stride", [2, 4])
def test_tiles_leave_no_seam(stride, monkeypatch):
    view, pixels = small_view(stride=stride, outputs=3), torch.randint(256, (252, 476, 3))
    with torch.no_grad():
        whole = view.whole(pixels)
        monkeypatch.setattr(pixel_view, "TILE_SIDE", 160)
        tiled = view.whole(pixels)
    assert whole.shape == tiled.shape == (3, 252 // stride, 476 // stride)
    assert (whole - tiled).abs().max() < 0.05 * whole[1].std()


def test_the_views_are_summed_by_their_weights_and_the_classes_share_the_probability():
    mvvt = MVVT(8, Architecture(outputs=3, cells=2))
    tokens, pixels = np.zeros((3, 32, 32)), np.zeros((3, 56, 56))
    tokens[0], tokens[1] = -4, np.log(3) / 0.25
    pixels[0, 28:42, 7:14] = 4
    heat = Detector(BARE, mvvt, small_view(), 0.75).heat([tokens, pixels])
    assert heat.cells[[0, 30], 10] == pytest.approx([0.269, 0.881], abs=1e-3)
    assert heat.classes[:, 30, 10] == pytest.approx([0.75, 0.25])
    assert heat.score == pytest.approx(0.881, abs=1e-3)
    rows, columns = np.nonzero(heat.tokens > 0.8)
    assert (set(rows), set(columns)) == ({8, 9, 10, 11}, {2, 3})
