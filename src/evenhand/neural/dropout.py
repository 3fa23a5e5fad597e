"""Finding a trunk's dropout, and switching on nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from evenhand.core.errors import EvenhandError
from evenhand.neural.runtime import how_many_fit, seeded

TRIAL_ROWS = 256


@contextmanager
def dropout_on(module: nn.Module) -> Iterator[None]:
    """Eval mode for everything but dropout, that of recurrent and attention layers included. Restores each mode."""
    modes = [(layer, layer.training) for layer in module.modules()]
    try:
        for layer, _ in modes:
            layer.training = _drops(layer)
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def _drops(layer: nn.Module) -> bool:
    if isinstance(layer, _DropoutNd):
        return layer.p > 0
    if isinstance(layer, nn.RNNBase):
        return layer.dropout > 0 and layer.num_layers > 1
    if isinstance(layer, nn.MultiheadAttention):
        return layer.dropout > 0
    # In eval mode this layer takes a shortcut past its own dropout layers.
    return isinstance(layer, nn.TransformerEncoderLayer) and any(map(_drops, layer.children()))


def require_dropout(trunk: nn.Module, inputs: Tensor, numbers_per_row: int) -> None:
    """Two passes must differ, which also catches a dropout layer that `forward` never calls."""
    if not any(map(_drops, trunk.modules())) or not _passes_differ(trunk, inputs, numbers_per_row):
        raise EvenhandError(
            "The network has no dropout that changes its output, so MC dropout cannot measure its uncertainty. "
            "Add a torch.nn.Dropout layer with a rate above 0 (a call of functional.dropout is not switched on)."
        )


def _passes_differ(trunk: nn.Module, inputs: Tensor, numbers_per_row: int) -> bool:
    random = np.random.default_rng(0)
    rows = inputs[torch.from_numpy(random.integers(len(inputs), size=TRIAL_ROWS))]
    if rows.is_floating_point():
        rows = rows.to(next(trunk.parameters(), rows).dtype)
    with torch.no_grad(), dropout_on(trunk), seeded(random, inputs.device):
        parts = rows.split(how_many_fit(numbers_per_row, inputs.device))
        return any(not torch.equal(trunk(part.clone()), trunk(part.clone())) for part in parts)


def split_at_dropout(trunk: nn.Module) -> tuple[nn.Sequential, nn.Sequential]:
    """The layers that give the same result in every pass, and the rest. Only a plain sequence can be split."""
    layers = list(trunk) if type(trunk) is nn.Sequential else [trunk]
    first = next(index for index, layer in enumerate(layers) if any(map(_drops, layer.modules())))
    return nn.Sequential(*layers[:first]), nn.Sequential(*layers[first:])


def final_dropout_rate(trunk: nn.Module) -> float | None:
    """The rate of the trunk's dropout if it is a single plain layer just below the heads, and otherwise None."""
    last, *others = split_at_dropout(trunk)[1]
    return last.p if type(last) is nn.Dropout and not others else None
