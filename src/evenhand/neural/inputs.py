"""A caller's arrays or tensors, checked and in the form that the networks read."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.errors import EvenhandError
from evenhand.neural.network import Network, reads_codes
from evenhand.neural.trunks import Spec

Array = ArrayLike | Tensor

MOST_GROUPS = 1000


def read_inputs(values: Array, trunk: Spec | nn.Module) -> Tensor:
    array = _numbers(values, "inputs")
    if array.ndim < 2 or array.size == 0:
        raise EvenhandError(f"The inputs have the shape {array.shape}. Give (rows, columns, ...), with no empty axis.")
    codes = array.dtype.kind in "iu" and reads_codes(trunk)
    with np.errstate(over="ignore"):
        usable = np.require(array, np.int64 if codes else np.float32, ["C", "W"])
    _refuse(array, ~np.isfinite(usable), "inputs", "Fill in missing values, and scale very large ones.")
    return torch.from_numpy(usable)


def inputs_for(network: Network, values: Array) -> Tensor:
    """Rows for a network that exists, on its device."""
    inputs = read_inputs(values, network.trunk)
    if inputs.shape[1:] != network.row_shape:
        raise EvenhandError(
            f"The network reads rows of shape {network.row_shape}, but these have the shape "
            f"{tuple(inputs.shape[1:])}. Encode them as the training rows were."
        )
    return inputs.to(network.device)


def read_targets(values: Array, rows: int) -> Floats:
    """(rows, targets) of 0, 1 and NaN."""
    targets = _columns(values, "targets", rows)
    wrong = ~(np.isnan(targets) | (targets == 0) | (targets == 1))
    _refuse(targets, wrong, "targets", "Give 0 or 1, or NaN where the label is missing.")
    for index, target in enumerate(targets.T):
        if not (target == 0).any() or not (target == 1).any():
            raise EvenhandError(f"Column {index} of the targets does not hold both 0 and 1. Train on rows with both.")
    return targets


def read_protected(values: Array, rows: int) -> Ints:
    """(rows, labels) of group numbers, with -1 where the group is unknown."""
    codes = np.nan_to_num(_columns(values, "protected labels", rows), nan=-1)
    wrong = (codes != codes.round()) | (codes < -1) | (codes >= MOST_GROUPS)
    _refuse(codes, wrong, "protected labels", f"Number the groups from 0 to at most {MOST_GROUPS - 1}; -1 is unknown.")
    for index, label in enumerate(codes.T):
        if len(np.unique(label[label >= 0])) < 2:
            raise EvenhandError(f"Column {index} of the protected labels has fewer than two groups. Leave it out.")
    return codes.astype(np.int64)


def read_weights(values: Array | None, rows: int) -> Floats:
    if values is None:
        return np.ones(rows)
    weights = _columns(values, "weights", rows)
    if weights.shape[1] != 1:
        raise EvenhandError(f"The weights have the shape {weights.shape}. Give one for each row.")
    _refuse(weights, ~np.isfinite(weights) | (weights < 0), "weights", "Give finite weights of at least 0.")
    return weights[:, 0]


def _numbers(values: Array, name: str) -> NDArray[Any]:
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    problem = f"The {name} are not one dense array of numbers. Encode any text, and give every row the same shape."
    try:
        array = np.asarray(values)
        # A pandas frame that mixes flags and numbers comes as objects.
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise EvenhandError(problem) from error
    if array.dtype.kind not in "biuf":
        raise EvenhandError(problem)
    return array


def _columns(values: Array, name: str, rows: int) -> Floats:
    array = _numbers(values, name)
    if array.ndim not in (1, 2) or len(array) != rows or array.size == 0:
        raise EvenhandError(
            f"The inputs have {rows:,} rows, but the {name} have the shape {array.shape}. Give them the same rows."
        )
    return array.reshape(rows, -1).astype(np.float64)


def _refuse(array: NDArray[Any], wrong: Bools, name: str, fix: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        row, *within = map(int, place)
        where = f"column {within[0]}" if len(within) == 1 else f"position {tuple(within)}"
        raise EvenhandError(f"The {name} hold {array[place]:g} in row {row}, {where} (counting from 0). {fix}")
