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
    ids = _id_text(first.cells), _id_text(second.cells)
    _refuse_near_misses(first, *ids)
    return ids


def _refuse_near_misses(column: Column, ids: pl.Series, others: pl.Series) -> None:
    """A spreadsheet drops leading zeros from one file, and those rows would seem never to have been measured."""
    others = others.unique()
    unclaimed = _loosely(others.filter(~others.is_in(ids.implode())))
    near = ~ids.is_in(others.implode()) & _loosely(ids).is_in(unclaimed.implode())
    if near.any():
        raise column.fault(
            near.arg_true()[0],
            "which the measurements write in another letter case or with other leading zeros. "
            "Write the ids the same way in both tables.",
        )


def _loosely(ids: pl.Series) -> pl.Series:
    return ids.str.to_lowercase().str.strip_chars_start("0")


def _id_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().str.strip_suffix(".0")
