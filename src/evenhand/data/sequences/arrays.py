"""Readings as the array that a network takes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.core.errors import EvenhandError
from evenhand.data.sequences.readings import Readings
from evenhand.data.sequences.recipe import Recipe
from evenhand.data.sequences.variables import Variable

MOST_CELLS = 2**31
# One mistyped value must not swamp a network.
MOST_DEVIATIONS = 10


@dataclass(frozen=True)
class Sequences:
    """`values` is rows x steps x columns. Column `c` belongs to `variables[variable_of_column[c]]`."""

    values: NDArray[np.float32]
    columns: tuple[str, ...]
    variables: tuple[str, ...]
    variable_of_column: tuple[int, ...]


def to_sequences(readings: Readings, recipe: Recipe) -> Sequences:
    """Each variable's scaled number or one-hot levels, then a mask for each that is 1 where it was measured.

    A step holds its last value. An empty step repeats the one before, or holds the normal value before the first.
    """
    shape = (readings.rows, recipe.layout.steps, len(recipe.columns))
    if shape[0] * shape[1] * shape[2] > MOST_CELLS:
        raise EvenhandError(
            f"{shape[0]:,} rows x {shape[1]:,} steps x {shape[2]:,} columns would take over "
            f"{MOST_CELLS * 4 // 2**30} GB. Use fewer and longer steps, or fewer variables."
        )
    values = np.zeros(shape, dtype=np.float32)
    owners = recipe.variable_of_column
    for index, (variable, decoded) in enumerate(recipe.decode(readings)):
        first, mask = owners.index(index), shape[2] - len(recipe.variables) + index
        _fill(values[:, :, first : first + len(variable.columns)], values[:, :, mask], variable, decoded)
    return Sequences(values, recipe.columns, tuple(variable.name for variable in recipe.variables), owners)


def _fill(columns: NDArray[np.float32], mask: NDArray[np.float32], variable: Variable, decoded: pl.DataFrame) -> None:
    row, step = decoded["row"].to_numpy(), decoded["step"].to_numpy()
    # Readings are in order, so the highest position so far is the latest reading. Position 0 is the normal value.
    latest = np.zeros(mask.shape, dtype=np.intp)
    np.maximum.at(latest, (row, step), np.arange(1, len(row) + 1))
    mask[row, step] = 1
    carried = np.append(variable.encoded_normal, decoded["value"].to_numpy())[np.maximum.accumulate(latest, axis=1)]
    if variable.levels:
        columns[...] = carried[..., None] == np.arange(len(variable.levels))
    else:
        columns[..., 0] = ((carried - variable.mean) / variable.scale).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
