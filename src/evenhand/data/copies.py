"""Copied rows: identical rows that are too many for chance, as after oversampling or a faulty join."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.core.arrays import Ints

_FEWEST_SETS = 10
# In a table that holds every combination of its categories, the sets are twice as many as the estimate of chance.
_TIMES_CHANCE = 3
# A set this many times the usual size is a common pattern, such as a row of blanks, and would unbalance a split.
_MOST_TIMES_THE_USUAL_SET = 10
_FIRST_ROWS = 1000


def find_copies(columns: Sequence[pl.Series]) -> Ints | None:
    """Return a number for each row that its copies share, or `None` where chance explains the identical rows."""
    columns = [cells for cells in columns if not (cells.dtype.is_nested() or cells.dtype == pl.Object)]
    # Copies are often numbered afresh.
    columns = [cells for cells in columns if not _numbers_the_rows(cells)]
    if not columns:
        return None
    whole = _row_hashes(columns)
    if len(whole) - pl.Series(whole).n_unique() < _FEWEST_SETS:
        return None
    _, first, copy_of, sizes = np.unique(whole, return_index=True, return_inverse=True, return_counts=True)
    sets = int((sizes > 1).sum())
    if sets < _FEWEST_SETS or _could_be_chance(sets, _from_dummies([cells[first] for cells in columns]), len(whole)):
        return None
    is_copied = sizes <= _MOST_TIMES_THE_USUAL_SET * np.median(sizes[sizes > 1])
    return np.unique(np.where(is_copied[copy_of], first[copy_of], np.arange(len(whole))), return_inverse=True)[1]


def copies_note(copies: Ints) -> str:
    return f"{len(copies) - int(copies.max()) - 1:,} rows are copies of other rows, which is too many for chance."


def _could_be_chance(sets: int, distinct: Sequence[pl.Series], rows: int) -> bool:
    """Rows that agree by chance come with near misses, which differ in one column alone. Copies come without.

    Near misses allow for columns that depend on each other. They cannot occur in a column that another one decides,
    so the pairs that independent columns would give are a second estimate. The largest estimate counts.
    """
    whole, if_independent = _row_hashes(distinct), rows * (rows - 1) / 2
    for position, cells in enumerate(distinct):
        own = _hashes(cells, position)
        agreeing = _equal_pairs(own) / (len(own) * (len(own) - 1) / 2)
        # A label that differs in every distinct row may be a category that decides the other columns.
        if_independent *= agreeing or (0 if cells.dtype.is_float() else 1 / len(own))
        if agreeing < 1 and sets <= _TIMES_CHANCE * _equal_pairs(whole - own) * agreeing / (1 - agreeing):
            return True
    return sets <= _TIMES_CHANCE * if_independent


def _from_dummies(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Return the columns with each run of one-hot ones as a single column."""
    joined: list[pl.Series] = []
    level = None
    for position, cells in enumerate(columns, start=1):
        values = cells.to_numpy() if cells.dtype.is_numeric() or cells.dtype == pl.Boolean else None
        if values is None or cells.has_nulls() or not np.isin(values, (0, 1)).all():
            level = None
        elif level is None or level[values == 1].any():
            level = position * (values == 1)
        else:
            level = level + position * (values == 1)
            joined.pop()
        joined.append(cells if level is None else pl.Series(level))
    return joined


def _row_hashes(columns: Sequence[pl.Series]) -> NDArray[np.uint64]:
    return reduce(np.add, (_hashes(cells, position) for position, cells in enumerate(columns)))


def _hashes(cells: pl.Series, position: int) -> NDArray[np.uint64]:
    """Hashes that add up to a row's. Hashed again with the position, so that two cells cannot change places."""
    return (cells.hash() ^ pl.Series([position], dtype=pl.UInt64)).hash().to_numpy()


def _equal_pairs(hashes: NDArray[np.uint64]) -> float:
    counts = np.unique(hashes, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)


def _numbers_the_rows(cells: pl.Series) -> bool:
    is_label = cells.dtype.is_integer() or cells.dtype == pl.String
    return is_label and all(part.n_unique() == len(part) for part in (cells.head(_FIRST_ROWS), cells))
