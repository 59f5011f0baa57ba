"""Training frames as embedded sections, and where in them the crops of a batch are taken."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cropscout.model.backbone.embedding import Tokens
from cropscout.model.targets import ANOMALOUS, IGNORED, LabelMap, Targets
from cropscout.model.tiling import Box
from cropscout.model.training.descent import Arrays

AIMED_SHARE = 0.4  # of a batch is aimed at an anomaly
SAMPLES = 4  # of a label map are kept along each token's side


@dataclass(frozen=True)
class Section:
    """One section in one orientation. Large arrays load late, so a bank can exceed the memory.

    `labels` has the size of `pixels`, and `samples` is that label map at a lower resolution.
    """

    tokens: Callable[[], Tokens]
    pixels: Callable[[], NDArray[np.uint8]]
    labels: Callable[[], LabelMap]
    targets: Targets
    samples: LabelMap

    def anomalous_tokens(self) -> dict[int, NDArray[np.intp]]:
        """Their rows and columns, by class."""
        rows, columns = self.targets.shape
        samples = np.where(self.samples == IGNORED, 0, self.samples)
        places = np.argwhere(self.targets == ANOMALOUS)
        classes = samples.reshape(rows, SAMPLES, columns, SAMPLES).max(axis=(1, 3))[*places.T]
        if classes.any():  # a shape between the samples goes with the others
            classes[classes == 0] = classes.max()
        return {number: places[classes == number] for number in np.unique(classes).tolist()}


@dataclass(frozen=True)
class TrainingFrame:
    """`orientations` has the sections of each. `weakly_labelled` is anomalous without a shape."""

    orientations: Sequence[Sequence[Section]]
    copies: int
    anomalous: bool
    weakly_labelled: bool = False

    @property
    def sections(self) -> list[Section]:
        return [section for oriented in self.orientations for section in oriented]


class Draw(NamedTuple):
    """A crop is taken around this token's row and column."""

    frame: TrainingFrame
    section: Section
    token: NDArray[np.intp]


class Batch(NamedTuple):
    fine: Tensor
    coarse: Tensor
    targets: Tensor
    labels: Tensor
    anomalous: Tensor


def sampled(labels: LabelMap, grid: tuple[int, ...]) -> LabelMap:
    size = grid[1] * SAMPLES, grid[0] * SAMPLES
    return np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


class Sampler:
    """Draws frames in proportion to their `copies`, and their ground that has labels.

    Among aimed draws, a class has a share by the square root of its frames, so rare ones gain.
    """

    def __init__(self, frames: Sequence[TrainingFrame]) -> None:
        self._frames = frames
        by_class = defaultdict(list)
        for frame in frames:
            for section in frame.sections:
                for number, tokens in section.anomalous_tokens().items():
                    by_class[number].append((frame, section, tokens))
        self._marked = [each for own in by_class.values() for each in own]
        weights = [
            np.array([frame.copies / len(frame.orientations) for frame, *_ in own])
            for own in by_class.values()
        ]
        self._aimed = np.cumsum([w / max(own.sum(), 1e-9) ** 0.5 for own in weights for w in own])
        self._anywhere = np.cumsum([frame.copies for frame in frames], dtype=float)

    def draws(
        self, count: int, random: np.random.Generator, aimed_share: float = AIMED_SHARE
    ) -> Iterator[Draw]:
        def pick(cumulative: NDArray[np.float64]) -> int:
            return int(cumulative.searchsorted(random.random() * cumulative[-1], side="right"))

        for number in range(count):
            if self._marked and number < aimed_share * count:
                frame, section, tokens = self._marked[pick(self._aimed)]
            else:
                frame = self._frames[pick(self._anywhere)]
                sections = frame.sections
                section = sections[int(random.integers(len(sections)))]
                scored = section.samples[::SAMPLES, ::SAMPLES] != IGNORED
                tokens = np.argwhere(scored | ~scored.any())
            yield Draw(frame, section, tokens[random.integers(len(tokens))])


def token_batch(draws: Sequence[Draw], side: int, random: np.random.Generator) -> Arrays:
    """Crops of `side` tokens, at any even offset, in the order of `Batch`."""
    crops = []
    for frame, section, token in draws:
        corner = 2 * (token // 2 - random.integers(side // 2, size=2))
        top, left = np.clip(corner, 0, np.array(section.targets.shape) - side).tolist()
        box = Box(top, left, side, side)
        labels = section.targets[box.slices()], section.samples[box.slices(SAMPLES)]
        crops.append((*section.tokens().crop(box), *labels, frame.anomalous))
    return [np.stack(part) for part in zip(*crops, strict=True)]
