"""Fine-tunes a classifier on whole, shrunken frames."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cropscout.model.classifier import FrameClassifier
from cropscout.model.device import Device
from cropscout.model.training.descent import Arrays, Step, batches_of, descend
from cropscout.model.training.pixel_trainer import Turns, fine_tuning

BATCH, EPOCHS = 16, 10
MIN_STEPS, MAX_STEPS = 100, 400
RATE = 2e-4


def classifier_steps(frames: int, device: Device) -> int:
    most = MAX_STEPS * (10 if device.kind == "cuda" else 1)
    return min(most, max(MIN_STEPS, EPOCHS * frames // BATCH))


def fit_classifier(
    classifier: FrameClassifier,
    pictures: Tensor,
    anomalous: NDArray[np.bool_],
    turns: Turns,
    steps: int,
    seed: int,
    device: Device,
) -> Iterator[Step]:
    """Train in place on balanced batches of (picture, RGB, y, x) bytes, turned and lit anew."""
    probabilities = 1 / np.bincount(anomalous)[anomalous.astype(int)]

    def batch(random: np.random.Generator) -> Arrays:
        drawn = random.choice(len(pictures), BATCH, p=probabilities / probabilities.sum())
        linear = np.array([turns.draw(random) for _ in drawn], np.float32)
        gains = random.uniform(0.8, 1.2, (BATCH, 1, 1, 1)).astype(np.float32)
        return pictures.numpy()[drawn], linear, gains, anomalous[drawn].astype(np.float32)

    def loss_of(pixels: Tensor, linear: Tensor, gains: Tensor, truth: Tensor) -> Tensor:
        grid = functional.affine_grid(functional.pad(linear, (0, 1)), list(pixels.shape), False)
        pixels = functional.grid_sample(pixels * gains, grid, "bilinear", "reflection", False)
        with device.autocast(training=True):
            logits = classifier(pixels.contiguous(memory_format=torch.channels_last))
        return functional.binary_cross_entropy_with_logits(logits, truth)

    optimizer, schedule = fine_tuning(classifier, RATE, steps, device)
    batches = batches_of(batch, steps, seed, device)
    for loss in descend(classifier, optimizer, loss_of, batches, device):
        schedule.step()
        yield Step(loss)
