"""Training frames as embedded sections, and the batches of crops that are drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.targets import ANOMALOUS, Targets
from model.tiling import Box
from model.trunk import Tokens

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
    """`looks` has the sections of each orientation. `flagged` is anomalous without a shape."""

    looks: Sequence[Sequence[Section]]
    copies: int
    anomalous: bool
    flagged: bool = False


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
    chances = np.array([frame.copies for frame in frames], float)
    chances /= chances.sum()
    anomalous = np.array([frame.anomalous for frame in frames])
    aim = AIMED_SHARE / max(chances[anomalous].sum(), AIMED_SHARE / MOST_AIMED)
    drawn = random.choice(len(frames), count, p=chances)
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
    sections = [section for look in frame.looks for section in look]
    marked = [section for section in sections if aim and len(section.anomalous)]
    section = (marked or sections)[int(random.integers(len(marked or sections)))]
    shape = np.array(section.targets.shape)
    token = random.choice(section.anomalous) if marked else random.integers(shape)
    corner = 2 * (token // 2 - random.integers(side // 2, size=2))
    top, left = np.clip(corner, 0, shape - side).tolist()
    box = Box(top, left, side, side)
    return *section.tokens().crop(box), section.targets[box.slices()]
