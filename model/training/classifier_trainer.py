"""Fine-tunes a classifier on whole, shrunken frames."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from cropscout.model.classifier import FrameClassifier
from cropscout.model.device import Device
from cropscout.model.training.pixel_trainer import Turns, fine_tuning
from cropscout.model.training.trainer import Step, descend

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
    random = np.random.default_rng(seed)
    probabilities = 1 / np.bincount(anomalous)[anomalous.astype(int)]
    optimizer, schedule = fine_tuning(classifier.to(device.place), RATE, steps)
    for _ in range(steps):
        drawn = random.choice(len(pictures), BATCH, p=probabilities / probabilities.sum())
        batch = pictures[drawn].to(device.place).float()
        linear = torch.tensor(np.array([turns.draw(random) for _ in drawn])).to(batch)
        grid = functional.affine_grid(functional.pad(linear, (0, 1)), list(batch.shape), False)
        batch = functional.grid_sample(batch, grid, "bilinear", "reflection", False)
        batch = batch * torch.tensor(random.uniform(0.8, 1.2, (BATCH, 1, 1, 1))).to(batch)
        with device.autocast(training=True):
            logits = classifier.train()(batch.contiguous(memory_format=torch.channels_last))
        truth = torch.from_numpy(anomalous[drawn]).to(logits)
        loss = functional.binary_cross_entropy_with_logits(logits, truth)
        descend(classifier, optimizer, loss)
        schedule.step()
        yield Step(loss.item())
    classifier.eval()
