"""Finds where the anomaly probably lies in frames that have a flag and no shape.

A small network learns from whole frames: the highest tokens of an anomalous frame must outscore
those of a normal frame that looks much like it. Its peaks then stand in for shapes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cropscout.model.detector import smoothed
from cropscout.model.device import Device
from cropscout.model.targets import ANOMALOUS, IGNORED, NORMAL, SOME_CLASS, UNSCORED
from cropscout.model.training.batches import Section, TrainingFrame, sampled

STEPS, PAIRS, LEARNING_RATE = 200, 4, 5e-3
HEADS, WIDTH, DROPOUT = 4, 32, 0.5  # the heads learn apart, and are averaged
MANY_TOKENS, FEW_TOKENS = 100, 16  # score a frame at the start, and at the end
LOOKALIKES = 6
PEAK_TOKENS, PEAK_DEPTH = 12, 3.0  # the most that are marked, and how far below the peak
CLEAR_SHARE = 0.9  # of a weakly labelled frame's tokens, the lowest, are taken as normal


def pseudo_label(
    frames: Sequence[TrainingFrame],
    held: Sequence[TrainingFrame],
    random: np.random.Generator,
    device: Device,
) -> tuple[list[TrainingFrame], list[TrainingFrame]]:
    """Give targets to the weakly labelled frames of both lists, learning from `frames` alone."""
    labeller = _PseudoLabeller(frames[0].orientations[0][0].tokens().fine.shape[-1], random, device)
    anomalous = [frame for frame in frames if frame.anomalous]
    normal = [frame for frame in frames if not frame.anomalous]
    normal = normal or [frame for frame in anomalous if not frame.weakly_labelled]
    if anomalous and normal:
        labeller.learn(anomalous, normal)
    marked = [
        labeller.mark(frame) if frame.weakly_labelled else frame for frame in [*frames, *held]
    ]
    return marked[: len(frames)], marked[len(frames) :]


class _PseudoLabeller:
    def __init__(self, channels: int, random: np.random.Generator, device: Device) -> None:
        self._random, self._device = random, device
        self._channels = slice(channels // 2, None)  # the last layer's
        self._hidden = self._weights(channels - channels // 2, HEADS * WIDTH)
        self._output = self._weights(WIDTH, HEADS)
        self._bias = torch.zeros(HEADS, device=device.place, requires_grad=True)
        self._centre = torch.zeros(len(self._hidden), device=device.place)

    def learn(self, anomalous: Sequence[TrainingFrame], normal: Sequence[TrainingFrame]) -> None:
        random = self._random
        means = [torch.stack(list(map(self._mean_token, frames))) for frames in (anomalous, normal)]
        lookalikes = torch.cdist(means[0], means[1]).argsort(dim=1)[:, :LOOKALIKES].numpy()
        self._centre = torch.cat(means).mean(dim=0).to(self._centre)
        probabilities = np.array([frame.copies for frame in anomalous], float)
        optimizer = torch.optim.AdamW(
            [self._hidden, self._output, self._bias], LEARNING_RATE, weight_decay=0.05
        )
        tops = np.geomspace(MANY_TOKENS, FEW_TOKENS, STEPS).round().astype(int)
        for step, top in enumerate(tops):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 - 2 * step / STEPS)
            optimizer.zero_grad()
            for index in random.choice(
                len(anomalous), PAIRS, p=probabilities / probabilities.sum()
            ):
                high = self._score(anomalous[index], top, anomalous=True)
                low = self._score(normal[random.choice(lookalikes[index])], top, anomalous=False)
                (functional.softplus(-high) + functional.softplus(low)).sum().backward()
            optimizer.step()

    @torch.no_grad()
    def mark(self, frame: TrainingFrame) -> TrainingFrame:
        return replace(
            frame, orientations=list(map(self._mark, frame.orientations)), weakly_labelled=False
        )

    def _mark(self, sections: Sequence[Section]) -> list[Section]:
        heats = [smoothed(self._logits(each).mean(dim=-1)).cpu().numpy() for each in sections]
        scored = [
            heat[each.targets != UNSCORED] for heat, each in zip(heats, sections, strict=True)
        ]
        ranked = np.sort(np.concatenate(scored))
        if not len(ranked):
            return list(sections)
        peak = max(ranked[-PEAK_TOKENS:][0], ranked[-1] - PEAK_DEPTH)
        clear = np.quantile(ranked, CLEAR_SHARE)
        marked = []
        for heat, section in zip(heats, sections, strict=True):
            targets = np.select(
                [section.targets == UNSCORED, heat >= peak, heat < clear],
                [UNSCORED, ANOMALOUS, NORMAL],
                UNSCORED,
            )
            labels = np.select([targets == ANOMALOUS, targets == UNSCORED], [SOME_CLASS, IGNORED])
            samples = sampled(labels.astype(np.uint8), targets.shape)
            marked.append(replace(section, targets=targets.astype(np.int8), samples=samples))
        return marked

    def _score(self, frame: TrainingFrame, top: int, *, anomalous: bool) -> Tensor:
        """Each head's mean of its highest tokens, among those that can be of this class."""
        keep = self._random.random((len(self._hidden), HEADS)).repeat(WIDTH, axis=1) >= DROPOUT
        dropout = torch.from_numpy(keep).to(self._hidden) / (1 - DROPOUT)
        found = []
        for section in frame.orientations[int(self._random.integers(len(frame.orientations)))]:
            wanted = ANOMALOUS if anomalous and not frame.weakly_labelled else NORMAL
            found.append(
                self._logits(section, dropout)[torch.from_numpy(section.targets == wanted)]
            )
        logits = torch.cat(found)
        top = min(top, len(logits))
        return logits.topk(top, dim=0).values.sum(dim=0) / max(1, top)

    def _logits(self, section: Section, dropout: Tensor | float = 1.0) -> Tensor:
        """(row, column, head)."""
        tokens = torch.tensor(section.tokens().fine[..., self._channels], device=self._device.place)
        weights = self._hidden * dropout
        with self._device.autocast(training=True):
            hidden = (tokens.float() @ weights).float() - (self._centre @ weights).float()
        by_head = functional.gelu(hidden).unflatten(-1, (HEADS, WIDTH))
        return (by_head * self._output.T).sum(dim=-1) + self._bias

    def _mean_token(self, frame: TrainingFrame) -> Tensor:
        some = frame.orientations[0][0].tokens().fine[::2, ::2, self._channels]
        return torch.tensor(some).float().mean(dim=(0, 1))

    def _weights(self, inputs: int, outputs: int) -> Tensor:
        values = self._random.uniform(-1, 1, (inputs, outputs)) / inputs**0.5
        return torch.tensor(values, dtype=torch.float32, device=self._device.place).requires_grad_()
