"""Who each row belongs to, and how much it counts."""

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.numbers import missing_spellings, numbers
from evenhand.data.tables import Column


def read_weights(column: Column) -> Floats:
    weight = numbers(column)
    if (negative := weight < 0).any():
        raise column.fault(int(negative.argmax()), "but a weight cannot be negative.")
    if (extreme := is_extreme(weight)).any():
        raise column.fault(int(extreme.argmax()), "but a weight must lie between 1e-30 and 1e30. Rescale the column.")
    return weight


def is_extreme(weight: Floats) -> Bools:
    """Variances hold the fourth power of a weight, which must not overflow."""
    return (weight > 1e30) | ((weight > 0) & (weight < 1e-30))


def read_clusters(column: Column) -> tuple[Ints, list[str]]:
    """A number for each person. A row with no id counts as a person of its own."""
    ids = _ids(column)
    unknown = ids.is_null().to_numpy()
    if unknown.all():
        raise EvenhandError(f"Column {quoted(column.name)} has no values.")
    # Ranks, unlike hashes, do not depend on the order of the rows or on the run.
    cluster = ids.rank("dense").fill_null(1).to_numpy().astype(np.intp) - 1
    if not unknown.any():
        return cluster, []
    cluster[unknown] = cluster.max() + 1 + np.arange(unknown.sum())
    return cluster, [f"Some rows have no {quoted(column.name)}; each counts as a different person."]


def _ids(column: Column) -> pl.Series:
    cells = column.cells
    if cells.dtype.is_numeric() and not column.missing:
        return cells.fill_nan(None) if cells.dtype.is_float() else cells
    text = column.text
    if not column.missing and (whole := text.cast(pl.Int64, strict=False)).null_count() == text.null_count():
        return whole
    text = text.str.strip_chars().str.to_lowercase().str.replace(r"^(\d+)\.0*$", "${1}")
    return text.set(text.is_in(missing_spellings(column)).fill_null(False), None)
