"""Fits the MVVT to tiles drawn from a bank of embedded sections."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from model.losses import model_loss, pool
from model.mvvt import MVVT
from model.targets import ANOMALOUS, UNSCORED, Targets
from model.tiling import TILE, Box, tiles
from model.trunk import Tokens

BATCH = 16
MIN_STEPS, MAX_STEPS = 150, 3000
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.05
AIM_AT_SHAPE = 0.8  # of the draws from a frame with shapes; the rest show its normal ground
CANDIDATES = 9  # tiles scored anew in each draw from a frame that has only a flag


@dataclass(frozen=True)
class Section:
    """One section in one orientation. `tokens` loads late, so a bank can exceed the memory."""

    tokens: Callable[[], Tokens]
    targets: Targets


@dataclass(frozen=True)
class TrainingFrame:
    """`flagged` means anomalous with no shape to say where."""

    sections: Sequence[Section]
    copies: int
    flagged: bool


Tile = tuple[Section, Box]


def default_steps(copies: int) -> int:
    """About ten draws of each training frame, within limits."""
    return min(MAX_STEPS, max(MIN_STEPS, 10 * copies // BATCH))


def fit(mvvt: MVVT, frames: Sequence[TrainingFrame], steps: int, seed: int) -> Iterator[float]:
    """Train in place, and yield each step's loss. Frames are drawn in proportion to `copies`."""
    random = np.random.default_rng(seed)
    draws = np.repeat(np.arange(len(frames)), [frame.copies for frame in frames])
    searches = {index: _Search(frame) for index, frame in enumerate(frames) if frame.flagged}
    optimizer = torch.optim.AdamW(mvvt.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, steps + 1, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(steps):
        drawn = random.choice(draws, BATCH).tolist()
        batch = [
            searches[index].likeliest(mvvt)
            if index in searches
            else _draw_tile(frames[index], random)
            for index in drawn
        ]
        fine, coarse, targets = _load(mvvt, batch)
        flagged = torch.tensor([index in searches for index in drawn], device=targets.device)
        targets[flagged] = UNSCORED

        summed, views = mvvt.train()(fine, coarse)
        loss = model_loss(summed, views, targets, flagged)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(mvvt.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        yield loss.item()
    mvvt.eval()


def _draw_tile(frame: TrainingFrame, random: np.random.Generator) -> Tile:
    """A tile at any even offset: around an anomalous token, or anywhere."""
    marked = [section for section in frame.sections if (section.targets == ANOMALOUS).any()]
    aim = bool(marked) and random.random() < AIM_AT_SHAPE
    choices = marked if aim else frame.sections
    section = choices[int(random.integers(len(choices)))]
    shape = np.array(section.targets.shape)
    token = (
        random.choice(np.argwhere(section.targets == ANOMALOUS)) if aim else random.integers(shape)
    )
    corner = 2 * (token // 2 - random.integers(TILE // 2, size=2))
    top, left = np.clip(corner, 0, shape - TILE).tolist()
    return section, Box(top, left, TILE, TILE)


class _Search:
    """Finds the tile that sets a frame's score, which is all that a flag can train.

    A large frame has too many tiles to score at each draw, so their last scores are kept, and
    only the unseen and the highest are scored again.
    """

    def __init__(self, frame: TrainingFrame) -> None:
        self._tiles = [(each, box) for each in frame.sections for box in tiles(*each.targets.shape)]
        self._scores = np.full(len(self._tiles), np.inf)

    @torch.no_grad()
    def likeliest(self, mvvt: MVVT) -> Tile:
        candidates = np.argsort(-self._scores, kind="stable")[:CANDIDATES]
        fine, coarse, _ = _load(mvvt, [self._tiles[index] for index in candidates])
        self._scores[candidates] = pool(mvvt.eval()(fine, coarse)[0]).cpu().numpy()
        return self._tiles[int(np.where(np.isinf(self._scores), -np.inf, self._scores).argmax())]


def _load(mvvt: MVVT, batch: Sequence[Tile]) -> tuple[Tensor, Tensor, Tensor]:
    device = next(mvvt.parameters()).device
    cut = [(*section.tokens().crop(box), section.targets[box.slices()]) for section, box in batch]
    fine, coarse, targets = (
        torch.from_numpy(np.stack(part)).to(device) for part in zip(*cut, strict=True)
    )
    return fine.float(), coarse.float(), targets
