"""The fair peer: segmentation-models-pytorch's FPN on ResNet-18, fine-tuned on the same shapes.

Its decoder is narrowed and it runs in bfloat16, as anyone would have it on a CPU. As a script, it
decodes and scores a folder at a scale, for timing: FOLDER, SCALE.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional

BATCH, SIDE, RATE, WIDTH = 16, 192, 1e-3, 32
IGNORED = 255


class Segmenter:
    def __init__(self, seed):
        torch.manual_seed(seed)
        self.random = np.random.default_rng(seed)
        self.network = smp.FPN(
            "tu-resnet18.a1_in1k",
            encoder_weights=True,
            decoder_pyramid_channels=WIDTH,
            decoder_segmentation_channels=WIDTH,
            decoder_dropout=0,
        )
        # Its group norms go by each picture's own statistics, so a frame is read unlike a crop.
        for block in self.network.decoder.modules():
            for name, layer in block.named_children():
                if isinstance(layer, torch.nn.GroupNorm):
                    setattr(block, name, torch.nn.BatchNorm2d(WIDTH))
        self.network.to(memory_format=torch.channels_last)
        self.network.segmentation_head[1] = torch.nn.Identity()  # `_logits` upsamples, in float32

    def fit(self, frames, seconds):
        """`frames` are pixels and a mask each. Returns how many steps fitted into the time."""
        spots = [(at, np.argwhere(mask[::2, ::2] == 1) * 2) for at, (_, mask) in enumerate(frames)]
        spots = [each for each in spots if len(each[1])]
        optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05, fused=True)
        dice, start, steps = smp.losses.DiceLoss("binary", ignore_index=IGNORED), time.time(), 0
        self.network.train()
        while (done := (time.time() - start) / seconds) < 1:
            falling = (1 + np.cos(np.pi * (done - 0.1) / 0.9)) / 2
            optimizer.param_groups[0]["lr"] = RATE * (0.04 + 9.6 * done if done < 0.1 else falling)
            crops = [self._crop(frames, spots if number % 2 else []) for number in range(BATCH)]
            pixels, masks = (torch.tensor(np.stack(part)) for part in zip(*crops, strict=True))
            logits, masks = self._logits(pixels), masks[:, None].float()
            known = masks != IGNORED
            loss = functional.binary_cross_entropy_with_logits(logits, masks * known, known.float())
            optimizer.zero_grad()
            (loss + dice(logits, masks)).backward()
            optimizer.step()
            steps += 1
        self.network.eval()
        return steps

    @torch.inference_mode()
    def predict(self, pixels):
        """A frame's logits, and its score."""
        height, width = pixels.shape[:2]
        padded = np.pad(pixels, [(0, -height % 32), (0, -width % 32), (0, 0)], "reflect")
        logits = self._logits(torch.tensor(padded)[None])[0, 0, :height, :width].numpy()
        return logits, float(cv2.GaussianBlur(logits, (0, 0), 4).max())

    def _logits(self, pixels):
        with torch.autocast("cpu", torch.bfloat16):
            logits = self.network((pixels.permute(0, 3, 1, 2).float() - 116) / 58)
        return functional.interpolate(logits.float(), scale_factor=4, mode="bilinear")

    def _crop(self, frames, spots):
        """Around one of the spots, or anywhere; mirrored, turned and tinted."""
        random = self.random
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
    segmenter.network.eval()
    reduced = getattr(cv2, f"IMREAD_REDUCED_COLOR_{1 / scale:g}", None)
    for path in sorted(Path(sys.argv[1]).rglob("*.jpg")):
        image = cv2.imread(str(path), reduced or cv2.IMREAD_COLOR)
        image = image if reduced else cv2.resize(image, None, fx=scale, fy=scale)
        print(path.name, segmenter.predict(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))[1])
