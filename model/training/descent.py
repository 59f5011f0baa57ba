"""Gradient descent on batches of arrays: the loop that every trainer shares."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import lr_scheduler

from cropscout.model.device import Device

WEIGHT_DECAY = 0.05
BATCHES_AHEAD = 4

Arrays = Sequence[NDArray[Any]]


class Step(NamedTuple):
    loss: float
    held_out_auroc: float | None = None


def descend(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss_of: Callable[..., Tensor],
    batches: Iterable[Arrays],
    device: Device,
) -> Iterator[float]:
    """`loss_of` takes a batch's arrays as tensors. All batches have the same shapes."""

    def gradients(*batch: Tensor) -> Tensor:
        network.train()
        return backpropagate(network, loss_of(*batch))

    work = _Replayed(gradients) if device.kind == "cuda" else gradients
    for batch in batches:
        loss = work(*on_device(batch, device))
        optimizer.step()
        yield loss.item()
    network.eval()


def backpropagate(network: nn.Module, loss: Tensor) -> Tensor:
    network.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=loss.device.type != "mps")
    return loss.detach()


def on_device(batch: Arrays, device: Device) -> list[Tensor]:
    return [torch.from_numpy(each).to(device.place) for each in batch]


def batches_of(
    make: Callable[[np.random.Generator], Arrays], count: int, seed: int, device: Device
) -> Iterator[Arrays]:
    """Beside a GPU, threads make them ahead. Each has its own generator, so that changes none."""
    generators = (np.random.default_rng([seed, number]) for number in range(count))
    if device.kind == "cpu":
        yield from map(make, generators)
        return
    with ThreadPoolExecutor(BATCHES_AHEAD) as pool:
        futures = (pool.submit(make, each) for each in generators)
        ahead = deque(islice(futures, BATCHES_AHEAD))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft().result()


def one_cycle(
    rates: Mapping[float, Iterable[Tensor]], steps: int
) -> tuple[torch.optim.Optimizer, lr_scheduler.LRScheduler]:
    """`rates` has the parameters for each peak rate."""
    groups = [{"params": list(own)} for own in rates.values()]
    optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    return optimizer, lr_scheduler.OneCycleLR(
        optimizer, list(rates), steps + 11, pct_start=0.1, cycle_momentum=False
    )


class _Replayed:
    """A CUDA graph. Launching a small network's kernels one by one takes longer than they run."""

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self._work, self._graph = work, torch.cuda.CUDAGraph()
        self._inputs: Sequence[Tensor] = ()

    def __call__(self, *inputs: Tensor) -> Tensor:
        with torch.cuda.device(inputs[0].device):
            if not self._inputs:
                self._record(inputs)
            for own, given in zip(self._inputs, inputs, strict=True):
                own.copy_(given)
            self._graph.replay()
        return self._output

    def _record(self, inputs: Sequence[Tensor]) -> None:
        self._inputs, stream = inputs, torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._work(*inputs)  # a library's first call sets it up, which cannot be recorded
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._output = self._work(*inputs)
