"""Small data and networks that the tests of this layer share."""

import numpy as np
import torch
from torch import nn

from evenhand.neural import GRU, ChannelwiseLSTM, Dense, Network, Training
from evenhand.neural.network import Heads
from evenhand.neural.runtime import CPU, seeded

CHANNELS = ((0, 3), (1,), (4, 2))
SPECS = [Dense((8, 6)), ChannelwiseLSTM(CHANNELS, units=6), GRU(6)]


def quick(**changes):
    return Training(**{"epochs": 3, "batch_size": 32, "passes": 10, "learning_rate": 0.01, "device": "cpu"} | changes)


def cohort(trunk=None, rows=100, seed=0):
    """Inputs, a target that follows column 0, and a group that follows column 1. Recurrent trunks get four steps."""
    random = np.random.default_rng(seed)
    shape = (4, 5) if isinstance(trunk, GRU | ChannelwiseLSTM) else (5,)
    inputs = random.normal(size=(rows, *shape)).astype(np.float32)
    last = inputs.reshape(rows, -1, 5)[:, -1]
    return inputs, (last[:, 0] > 0).astype(float), (last[:, 1] > 0).astype(int)


def untrained(trunk, inputs, groups=(2, 3)):
    return Network(trunk, inputs.shape[1:], Heads(1, groups))


def made(build):
    """A module with repeatable weights."""
    with seeded(np.random.default_rng(0), CPU):
        return build()


def with_batch_norm():
    return nn.Sequential(nn.Linear(5, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.3), nn.Linear(8, 6))


class DeepLSTM(nn.Module):
    """Its only dropout is the one inside the recurrent layer."""

    def __init__(self, dropout=0.5):
        super().__init__()
        self.lstm = nn.LSTM(5, 6, num_layers=2, dropout=dropout, batch_first=True)

    def forward(self, inputs):
        return self.lstm(inputs)[0][:, -1]


def assert_same_weights(ours, theirs, tolerance=2e-5):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=tolerance, rtol=0)
