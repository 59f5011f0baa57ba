"""The fair peer: segmentation-models-pytorch's FPN on ResNet-18, fine-tuned on the same shapes.

It has the decoder that did best on these sets, and bfloat16 where that is fast. As a script, it
scores a folder at a scale, for timing: FOLDER, SCALE.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import nn
from torch.nn import functional

from cropscout.model.device import fastest_on

BATCH, SIDE, RATE, WIDTH, STRIDE = 16, 192, 1e-3, 32, 4
IGNORED = 255


class FinestLevel(nn.Module):
    def forward(self, levels):
        return levels[-1]


class Segmenter:
    def __init__(self, seed, place="cpu"):
        torch.manual_seed(seed)
        self.seed, self.place = seed, place
        self.network = smp.FPN(
            "tu-resnet18.a1_in1k",
            encoder_weights=True,
            decoder_pyramid_channels=WIDTH,
            decoder_segmentation_channels=WIDTH,
            decoder_dropout=0,
            decoder_interpolation="bilinear",
            upsampling=1,
        )
        decoder = self.network.decoder
        # The coarser levels' heads blur the outlines.
        finest, decoder.merge = decoder.seg_blocks[-1], FinestLevel()
        decoder.seg_blocks = nn.ModuleList([*(nn.Identity() for _ in range(3)), finest])
        # A group norm goes by each picture's own statistics, so a frame is read unlike a crop.
        finest.block[0].block[1] = nn.BatchNorm2d(WIDTH)
        self.network.to(place, memory_format=torch.channels_last).eval()

    def fit(self, frames, steps, device):
        """`frames` are pixels and a mask each. Half of the crops are aimed at an anomaly."""
        from cropscout.model.training import descent  # its loop is faster on a GPU

        spots = [(at, np.argwhere(mask[::2, ::2] == 1) * 2) for at, (_, mask) in enumerate(frames)]
        spots = [each for each in spots if len(each[1])]

        def batch(random):
            crops = [_crop(frames, spots if at % 2 else [], random) for at in range(BATCH)]
            return [np.stack(part) for part in zip(*crops, strict=True)]

        def loss_of(pixels, masks):
            logits = self._logits(pixels)[:, 0]
            drawn, normal = (functional.avg_pool2d((masks == of).float(), STRIDE) for of in (1, 0))
            entropy = functional.softplus(-logits) * drawn + functional.softplus(logits) * normal
            heat = logits.sigmoid()
            dice = (2 * (heat * drawn).sum() + 1) / ((heat * (drawn + normal) + drawn).sum() + 1)
            return entropy.sum() / (drawn + normal).sum().clamp(min=1) + 1 - dice

        optimizer, schedule = descent.one_cycle({RATE: self.network.parameters()}, steps)
        batches = descent.batches_of(batch, steps, self.seed, device)
        for _ in descent.descend(self.network, optimizer, loss_of, batches, device):
            schedule.step()

    @torch.inference_mode()
    def predict(self, pixels):
        """A frame's logits, and its score."""
        height, width = pixels.shape[:2]
        padded = np.pad(pixels, [(0, -height % 32), (0, -width % 32), (0, 0)], "reflect")
        cells = self._logits(torch.tensor(padded, device=self.place)[None])[0, 0].cpu().numpy()
        logits = cv2.resize(cells, None, fx=STRIDE, fy=STRIDE)[:height, :width]
        return logits, float(cv2.GaussianBlur(cells, (0, 0), 1).max())

    def _logits(self, pixels):
        with fastest_on(self.place).autocast(training=True):
            return self.network((pixels.permute(0, 3, 1, 2).float() - 116) / 58).float()


def _crop(frames, spots, random):
    """Around one of the spots, or anywhere; mirrored, turned and tinted."""
    if spots:
        at, places = spots[random.integers(len(spots))]
        centre = random.choice(places) + random.integers(-SIDE // 3, SIDE // 3, 2)
    else:
        at = random.integers(len(frames))
        centre = random.integers(frames[at][1].shape)
    top, left = np.clip(centre - SIDE // 2, 0, np.subtract(frames[at][1].shape, SIDE))
    turns, way = random.integers(4), random.choice([1, -1])
    pixels, mask = (
        np.ascontiguousarray(np.rot90(each[top : top + SIDE, left : left + SIDE], turns)[::way])
        for each in frames[at]
    )
    gains = random.uniform(0.7, 1.3) * random.uniform(0.92, 1.08, 3)
    return cv2.transform(pixels, np.diag(gains)), mask


if __name__ == "__main__":
    segmenter, scale = Segmenter(0), float(sys.argv[2])
    reduced = getattr(cv2, f"IMREAD_REDUCED_COLOR_{1 / scale:g}", None)
    for path in sorted(Path(sys.argv[1]).rglob("*.jpg")):
        image = cv2.imread(str(path), reduced or cv2.IMREAD_COLOR)
        image = image if reduced else cv2.resize(image, None, fx=scale, fy=scale)
        print(path.name, segmenter.predict(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))[1])
