"""A network's outputs with dropout off."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError
from evenhand.neural.heads import Heads
from evenhand.neural.inputs import Array, inputs_for
from evenhand.neural.network import Network
from evenhand.neural.runtime import choose_device, full_precision, how_many_fit
from evenhand.neural.trunks import Dense

VECTOR = 32  # Blocks of a multiple of this many rows leave no tail for a CPU's scalar code.


@dataclass(frozen=True)
class Outputs:
    """`targets` is (rows, targets); `protected` has a (rows, groups) array for each protected label."""

    targets: Floats
    protected: tuple[Floats, ...]


def predict(network: Network, inputs: Array, *, device: str = "auto") -> Outputs:
    """The probabilities of every head, with dropout off."""
    network = for_scoring(network, choose_device(device))
    return outputs_of(network, trunk_features(network, inputs_for(network, inputs)))


def for_scoring(network: Network, device: torch.device) -> Network:
    """A copy to score with. A dense one works in double precision, and its scores are then rounded to single.

    Tables repeat rows, and a threshold is one of their scores. In single precision a row's last bit
    depends on its place in the batch, which would give equal rows different decisions.
    """
    copy = network.copy_to(device).requires_grad_(False)
    return copy.double() if isinstance(network.spec, Dense) else copy


def trunk_features(network: Network, inputs: Tensor) -> Tensor:
    """What the heads read, (rows, width), from a network made by `for_scoring`."""
    features = network.head.weight.new_empty(len(inputs), network.head.in_features)
    dtype = features.dtype if inputs.is_floating_point() else inputs.dtype
    size = how_many_fit(network.numbers_per_row, network.device)
    # Recurrent layers are too slow in double precision. In blocks of one shape, every row meets the same arithmetic.
    padded = network.spec is not None and features.dtype == torch.float32 and not inputs.is_cuda
    size = min(max(size // VECTOR, 1), 16) * VECTOR if padded else size
    with torch.no_grad(), full_precision(network.device):
        for rows, place in zip(inputs.split(size), features.split(size), strict=True):
            # The copy also keeps a layer that works in place away from the caller's array.
            block = rows.new_zeros(size if padded else len(rows), *rows.shape[1:], dtype=dtype)
            block[: len(rows)] = rows
            place.copy_(network.trunk(block).reshape(len(block), -1)[: len(rows)])
    return features


def outputs_of(network: Network, features: Tensor) -> Outputs:
    logits = linear(features.double(), network.head.weight.double(), network.head.bias.double()).T.contiguous()
    if (broken := logits.isnan().any(dim=0)).any():
        raise EvenhandError(
            f"The network overflows on row {int(broken.nonzero()[0])}. Scale it as the training rows were."
        )
    return by_label(network.heads.probabilities(logits), network.heads)


def by_label(values: Tensor, heads: Heads, *, complement: bool = True) -> Outputs:
    """Split (outputs, rows). Of two groups only the second has an output: the first is its complement, or its equal."""
    columns = values.float().numpy(force=True).T
    protected = [columns[:, span] for span in heads.protected]
    both = [np.hstack([1 - part if complement else part, part]) if part.shape[1] == 1 else part for part in protected]
    return Outputs(columns[:, : heads.targets], tuple(both))


def stack_outputs(outputs: Iterable[Outputs], count: int) -> Outputs:
    """Put `count` results on a new first axis, without holding them twice."""
    stacks: list[Floats] = []
    for index, one in enumerate(outputs):
        parts = [one.targets, *one.protected]
        stacks = stacks or [np.empty((count, *part.shape), np.float32) for part in parts]
        for stack, part in zip(stacks, parts, strict=True):
            stack[index] = part
    return Outputs(stacks[0], tuple(stacks[1:]))
