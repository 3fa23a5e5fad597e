"""Readings as a model's inputs: an array for the networks, and a table of summaries for the classic learners."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.sequences.readings import Readings
from evenhand.data.sequences.recipe import Recipe, Variable

MOST_CELLS = 2**31
# One mistyped value must not swamp a network.
MOST_DEVIATIONS = 10
MOST_SUMMARIES = 2**30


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


def to_summaries(readings: Readings, recipe: Recipe) -> pl.DataFrame:
    """One line per row, with columns named '<variable> <statistic>'. What was never measured stays missing.

    Every reading in the window counts, not only the last of each step.
    """
    _check_table(readings.rows, [name for variable in recipe.variables for name in summary_names(variable)])
    rows = pl.DataFrame({"row": pl.int_range(readings.rows, dtype=pl.UInt32, eager=True)})
    columns: list[pl.Series] = []
    for variable, decoded in recipe.decode(readings):
        statistics = _of_levels(variable) if variable.levels else _of_numbers(recipe.layout.steps)
        summary = decoded.group_by("row").agg(**statistics, count=pl.len())
        summary = rows.join(summary, on="row", how="left", maintain_order="left").drop("row")
        summary = summary.with_columns(pl.col("count").fill_null(0)).cast(pl.Float64)
        columns.extend(cells.alias(f"{variable.name} {cells.name}") for cells in summary)
    return pl.DataFrame(columns)


def summary_names(variable: Variable) -> list[str]:
    statistics = _of_levels(variable) if variable.levels else _of_numbers(1)
    return [f"{variable.name} {statistic}" for statistic in (*statistics, "count")]


def _check_table(rows: int, names: list[str]) -> None:
    if rows * len(names) > MOST_SUMMARIES:
        raise EvenhandError(
            f"{rows:,} rows x {len(names):,} summaries would take over {MOST_SUMMARIES * 8 // 2**30} GB. "
            "Use fewer rows, or fewer variables with many levels."
        )
    if shared := [name for name, count in Counter(names).items() if count > 1]:
        raise EvenhandError(f"Two variables would each have a summary named {quoted(shared[0])}. Rename one of them.")


def _of_numbers(steps: int) -> dict[str, pl.Expr]:
    value = pl.col("value")
    return {
        "first": value.first(),
        "last": value.last(),
        "min": value.min(),
        "max": value.max(),
        "mean": value.mean(),
        "deviation": value.std(ddof=0),
        "change": value.last() - value.first(),
        "late mean": value.filter(pl.col("step") >= steps * 3 // 4).mean(),
    }


def _of_levels(variable: Variable) -> dict[str, pl.Expr]:
    matches = {level: pl.col("value") == code for code, level in enumerate(variable.levels)}
    shares = {f"share={level}": match.mean() for level, match in matches.items()}
    return shares | {f"last={level}": match.last() for level, match in matches.items()}
