"""Training frames as embedded sections, and the batches of crops that are drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cropscout.model.backbone.embedding import Tokens
from cropscout.model.targets import ANOMALOUS, Targets
from cropscout.model.tiling import Box

AIMED_SHARE = 0.4  # of a batch is aimed at an anomaly
MOST_AIMED = 0.8  # of one frame's draws; the rest show its normal ground


@dataclass(frozen=True)
class Section:
    """One section in one orientation. `tokens` loads late, so a bank can exceed the memory."""

    tokens: Callable[[], Tokens]
    targets: Targets

    @cached_property
    def anomalous(self) -> NDArray[np.intp]:
        return np.argwhere(self.targets == ANOMALOUS)


@dataclass(frozen=True)
class TrainingFrame:
    """`orientations` has the sections of each. `weakly_labelled` is anomalous without a shape."""

    orientations: Sequence[Sequence[Section]]
    copies: int
    anomalous: bool
    weakly_labelled: bool = False


class Batch(NamedTuple):
    fine: Tensor
    coarse: Tensor
    targets: Tensor
    anomalous: Tensor


def draw_batch(
    frames: Sequence[TrainingFrame],
    count: int,
    side: int,
    random: np.random.Generator,
    place: torch.device,
) -> Batch:
    """Draw frames in proportion to their `copies`, and a crop of `side` tokens from each."""
    probabilities = np.array([frame.copies for frame in frames], float)
    probabilities /= probabilities.sum()
    anomalous = np.array([frame.anomalous for frame in frames])
    aim = AIMED_SHARE / max(probabilities[anomalous].sum(), AIMED_SHARE / MOST_AIMED)
    drawn = random.choice(len(frames), count, p=probabilities)
    crops = [_crop(frames[index], side, random.random() < aim, random) for index in drawn]
    fine, coarse, targets = (
        torch.from_numpy(np.stack(part)).to(place) for part in zip(*crops, strict=True)
    )
    return Batch(
        fine.float(), coarse.float(), targets, torch.from_numpy(anomalous[drawn]).to(place)
    )


def _crop(
    frame: TrainingFrame, side: int, aim: bool, random: np.random.Generator
) -> tuple[NDArray[np.generic], ...]:
    """At any even offset: around an anomalous token, or anywhere."""
    sections = [section for oriented in frame.orientations for section in oriented]
    marked = [section for section in sections if aim and len(section.anomalous)]
    section = (marked or sections)[int(random.integers(len(marked or sections)))]
    shape = np.array(section.targets.shape)
    token = random.choice(section.anomalous) if marked else random.integers(shape)
    corner = 2 * (token // 2 - random.integers(side // 2, size=2))
    top, left = np.clip(corner, 0, shape - side).tolist()
    box = Box(top, left, side, side)
    return *section.tokens().crop(box), section.targets[box.slices()]
