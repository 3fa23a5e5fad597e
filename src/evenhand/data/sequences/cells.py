"""The cells that place a measurement: whose it is, and whether it is there at all."""

from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.tables import Column, Table

Tabular = Table | pl.DataFrame


def as_table(data: Tabular) -> Table:
    return data if isinstance(data, Table) else Table(data, np.arange(1, data.height + 1))


def take(column: Column, positions: pl.Series) -> Column:
    """Some of a column's cells, which keep their row numbers for messages."""
    return replace(column, cells=column.cells.gather(positions), row_numbers=column.row_numbers[positions.to_numpy()])


def is_filled(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.String, pl.Categorical):
        return cells.cast(pl.String).str.contains(r"\S").fill_null(False)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null()


def require_filled(column: Column, where: pl.Series | bool = True) -> None:
    blank = ~is_filled(column.cells) & where
    if blank.any():
        raise EvenhandError(
            f"Column {quoted(column.name)} is empty in row {column.row_numbers[blank.arg_true()[0]]:,}. "
            "Fill it in, or remove the row."
        )


def matching_ids(first: Column, second: Column) -> tuple[pl.Series, pl.Series]:
    """Two columns of ids in a form that joins. 7.0 is 7, but case matters: ids are often hashes."""
    if first.cells.dtype == second.cells.dtype and first.cells.dtype.is_integer():
        return first.cells, second.cells
    return _id_text(first.cells), _id_text(second.cells)


def _id_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
