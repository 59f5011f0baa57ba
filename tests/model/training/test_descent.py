import copy

import numpy as np
import pytest
import torch
from torch import nn

from cropscout.model.device import Device
from cropscout.model.training.descent import batches_of, descend


def batch(random):
    inputs = random.normal(size=(16, 4)).astype(np.float32)
    return inputs, inputs.sum(axis=1, keepdims=True)


def losses_on(device, network):
    network = copy.deepcopy(network).to(device.place)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)

    def loss_of(inputs, truth):
        return (network(inputs) - truth).square().mean()

    return list(descend(network, optimizer, loss_of, batches_of(batch, 60, 0, device), device))


def test_batches_that_threads_make_ahead_are_the_same_and_in_order():
    plain, ahead = (list(batches_of(batch, 9, 3, Device(kind))) for kind in ("cpu", "cuda"))
    assert np.array_equal([each[0] for each in plain], [each[0] for each in ahead])
    assert len({each[0].tobytes() for each in plain}) == 9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_replayed_graph_learns_as_the_cpu_does():
    network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    on_cpu, on_gpu = (losses_on(Device(kind), network) for kind in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.01)
    assert on_gpu[-1] < on_gpu[0] / 3
