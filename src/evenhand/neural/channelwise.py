"""A small bidirectional LSTM for each variable, run as one LSTM with block-diagonal weights."""

import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

DIRECTIONS = 2
GATES = 4
# A CPU pays for the zeros too, and they grow with the square of the width. So it takes the channels in bundles,
# of the width that measured fastest at every batch size from 8 to 128.
CPU_BUNDLE_UNITS = 32


class ChannelLSTMs(nn.Module):
    """(rows, steps, columns) -> (rows, steps, 2 x channels x units), by direction, then channel, then unit.

    Only the blocks are parameters, so no optimiser can let one channel see another.
    """

    columns: Tensor
    owner: Tensor
    same_channel: Tensor

    def __init__(self, channels: Sequence[Sequence[int]], units: int) -> None:
        super().__init__()
        count, widths = len(channels), [len(channel) for channel in channels]
        self.units = units
        self.starts = [0, *accumulate(widths)]
        identity = torch.eye(count)
        self.register_buffer("columns", torch.tensor([c for channel in channels for c in channel]), persistent=False)
        self.register_buffer("owner", identity.repeat_interleave(torch.tensor(widths), dim=1), persistent=False)
        self.register_buffer("same_channel", identity, persistent=False)
        self.input_weight = self._drawn(units, sum(widths))
        self.state_weight = self._drawn(count, units, units)
        self.bias = self._drawn(count, units)

    def _drawn(self, *shape: int) -> nn.Parameter:
        bound = self.units**-0.5
        return nn.Parameter(torch.empty(DIRECTIONS, GATES, *shape).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        count = len(self.same_channel)
        size = count if inputs.is_cuda else max(1, CPU_BUNDLE_UNITS // self.units)
        # A few channels left over join the last bundle.
        edges = [*range(0, max(1, count - size // 4), size), count]
        by_step = inputs.transpose(0, 1).index_select(2, self.columns)
        states = [self._run(by_step, first, last) for first, last in pairwise(edges)]
        return torch.cat(states, dim=3).flatten(2).transpose(0, 1)

    def _run(self, by_step: Tensor, first: int, last: int) -> Tensor:
        """The channels from `first` up to `last` as one LSTM."""
        channels, columns = slice(first, last), slice(self.starts[first], self.starts[last])
        width = (last - first) * self.units
        from_input = self.input_weight[:, :, None, :, columns] * self.owner[channels, None, columns]
        from_state = self.state_weight[:, :, channels, :, None] * self.same_channel[channels, None, channels, None]
        bias = self.bias[:, :, channels].reshape(DIRECTIONS, -1)
        parts = (from_input.flatten(1, 3), from_state.reshape(DIRECTIONS, -1, width), bias, torch.zeros_like(bias))
        weights = [weight for direction in zip(*parts, strict=True) for weight in direction]
        start = by_step.new_zeros(DIRECTIONS, by_step.shape[1], width)
        with warnings.catch_warnings():
            # cuDNN would like weights that stay in one place; these are assembled afresh at every call.
            warnings.filterwarnings("ignore", "RNN module weights are not part")
            states, _, _ = torch.lstm(
                by_step[:, :, columns].contiguous(),
                (start, start),
                weights,
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=torch.is_grad_enabled(),
                bidirectional=True,
                batch_first=False,
            )
        return states.unflatten(2, (DIRECTIONS, width))
