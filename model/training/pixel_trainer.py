"""Fits the pixel view to crops of the bank's sections, each with its own size, turn and colours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cropscout.model.device import Device
from cropscout.model.pixel_view import PixelView
from cropscout.model.targets import LabelMap
from cropscout.model.training.batches import Draw, Sampler, TrainingFrame
from cropscout.model.training.descent import Arrays, Step, batches_of, descend, one_cycle
from cropscout.model.training.losses import pixel_loss

LEARNING_RATE, DECODER_RATE = 2.5e-4, 2e-3
AIMED_SHARE = 0.5
PASSES = 1.5  # over the training pixels, within a budget's limits
ZOOM, BRIGHTNESS, TINT = 0.2, 0.3, 0.08  # the most that each is varied, as a logarithm


@dataclass(frozen=True)
class Budget:
    """The gradients of `depthwise` convolutions take a third of a CPU's time, for a few weights."""

    batch: int
    side: int
    min_steps: int
    max_steps: int
    depthwise: bool = False

    def steps_for(self, pixels: float) -> int:
        wanted = round(PASSES * pixels / self.batch / self.side**2)
        return min(self.max_steps, max(self.min_steps, wanted))


LAPTOP, SERVER = Budget(16, 128, 1200, 3000), Budget(32, 192, 2000, 8000, depthwise=True)


def budget_on(device: Device) -> Budget:
    return SERVER if device.kind == "cuda" else LAPTOP


@dataclass(frozen=True)
class Turns:
    """The mirrors and quarter turns that a crop may get, as matrices; if `free`, any angle too."""

    matrices: Sequence[NDArray[np.float64]]
    free: bool

    def draw(self, random: np.random.Generator) -> NDArray[np.float64]:
        angle = random.uniform(-math.pi, math.pi) * self.free
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        return turn @ self.matrices[int(random.integers(len(self.matrices)))]


def fit_pixel_view(
    view: PixelView,
    frames: Sequence[TrainingFrame],
    turns: Turns,
    steps: int,
    seed: int,
    device: Device,
) -> Iterator[Step]:
    """Train in place. Frames that have a flag and no shape cannot teach an outline."""
    budget = budget_on(device)
    sampler = Sampler([frame for frame in frames if not frame.weakly_labelled])

    def batch(random: np.random.Generator) -> Arrays:
        draws = sampler.draws(budget.batch, random, AIMED_SHARE)
        crops = [_crop(draw, budget.side, turns, random) for draw in draws]
        return [np.stack(part) for part in zip(*crops, strict=True)]

    def loss_of(pixels: Tensor, labels: Tensor) -> Tensor:
        with device.autocast(training=True):
            logits = view(pixels.permute(0, 3, 1, 2))
        return pixel_loss(logits, labels)

    optimizer, schedule = fine_tuning(view, LEARNING_RATE, steps, device)
    for loss in descend(view, optimizer, loss_of, batches_of(batch, steps, seed, device), device):
        schedule.step()
        yield Step(loss)


def fine_tuning(
    network: nn.Module, rate: float, steps: int, device: Device
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    """The pre-trained `encoder` learns at this rate, and the new layers faster."""
    for layer in network.to(device.place).modules():
        if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels:
            layer.requires_grad_(budget_on(device).depthwise)
    new = (each for name, each in network.named_parameters() if not name.startswith("encoder."))
    return one_cycle(
        {rate: network.get_submodule("encoder").parameters(), DECODER_RATE: new}, steps
    )


def _crop(
    draw: Draw, side: int, turns: Turns, random: np.random.Generator
) -> tuple[NDArray[np.uint8], LabelMap]:
    pixels, labels = draw.section.pixels(), draw.section.labels()
    zoom = math.exp(random.uniform(-ZOOM, ZOOM))
    size, reach = np.array(labels.shape[::-1]), side / zoom / 2
    centre = (draw.token[::-1] + 0.5) * size / draw.section.targets.shape[::-1]
    centre += random.uniform(-0.7, 0.7, 2) * reach
    centre = centre.clip(np.minimum(reach, size / 2), np.maximum(size - reach, size / 2))
    linear = zoom * turns.draw(random)
    # OpenCV counts from a pixel's centre.
    matrix = np.column_stack([linear, (side - 1) / 2 - linear @ (centre - 0.5)])
    crop, crop_labels = (
        cv2.warpAffine(each, matrix, (side, side), flags=method, borderMode=cv2.BORDER_REFLECT)
        for each, method in ((pixels, cv2.INTER_LINEAR), (labels, cv2.INTER_NEAREST))
    )
    gains = np.exp(random.uniform(-BRIGHTNESS, BRIGHTNESS) + random.uniform(-TINT, TINT, 3))
    return np.asarray(cv2.transform(crop, np.diag(gains)), np.uint8), np.asarray(
        crop_labels, np.uint8
    )
