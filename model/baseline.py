"""The usual recipe, to compare with: a timm classifier fine-tuned on the shrunken frame."""

from collections.abc import Iterator

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cropscout.model.device import Device

BATCH = 16
EPOCHS = 10
CONVOLUTION_RATE, TRANSFORMER_RATE = 1e-3, 1e-4
WEIGHT_DECAY = 0.05

Pictures = NDArray[np.uint8]  # (picture, y, x, RGB), square


class Baseline:
    def __init__(self, name: str, side: int, device: Device, *, pretrained: bool) -> None:
        fixed = timm.get_pretrained_cfg(name).fixed_input_size
        size = {"img_size": side} if fixed else {}
        network = timm.create_model(name, pretrained=pretrained, num_classes=1, **size)
        self._network = network.to(device.place, memory_format=torch.channels_last)
        self._device = device
        self._mean, self._std = (
            255 * torch.tensor(network.pretrained_cfg[statistic], device=device.place)
            for statistic in ("mean", "std")
        )

    def fit(
        self, pictures: Pictures, anomalous: NDArray[np.bool_], steps: int, seed: int
    ) -> Iterator[float]:
        """Train in place on balanced, mirrored and turned batches; yield each step's loss."""
        random = np.random.default_rng(seed)
        probabilities = 1 / np.bincount(anomalous)[anomalous.astype(int)]
        convolutional = any(isinstance(each, nn.BatchNorm2d) for each in self._network.modules())
        rate = CONVOLUTION_RATE if convolutional else TRANSFORMER_RATE
        optimizer = torch.optim.AdamW(self._network.parameters(), weight_decay=WEIGHT_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps + 2, pct_start=0.1)
        self._network.train()
        for _ in range(steps):
            drawn = random.choice(len(pictures), BATCH, p=probabilities / probabilities.sum())
            mirrored = (pictures[index][:, :: random.choice([1, -1])] for index in drawn)
            logits = self._logits(
                np.stack([np.rot90(each, int(random.integers(4))) for each in mirrored])
            )
            loss = functional.binary_cross_entropy_with_logits(
                logits, torch.from_numpy(anomalous[drawn]).to(logits)
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            yield loss.item()

    @torch.inference_mode()
    def score(self, pictures: Pictures) -> list[float]:
        self._network.eval()
        batches = (pictures[start : start + BATCH] for start in range(0, len(pictures), BATCH))
        return torch.cat([self._logits(each) for each in batches]).double().sigmoid().tolist()

    def _logits(self, pictures: Pictures) -> Tensor:
        batch = (torch.tensor(pictures, device=self._device.place) - self._mean) / self._std
        with self._device.autocast(training=True):
            return self._network(batch.permute(0, 3, 1, 2)).float().squeeze(1)
