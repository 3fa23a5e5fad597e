"""Rules over columns of small codes, and the sums of every condition that a rule could gain."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from math import comb, log
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from evenhand.core.arrays import Bools, Floats, Ints

# Neighbouring cuts select nearly the same rows, so they cost less than their number.
_ONE_CUT, _TWO_CUTS = 2.0, 4.0
_CELLS_AT_ONCE = 2**22


class BinCondition(NamedTuple):
    column: int
    codes: tuple[int, ...]


Rule = frozenset[BinCondition]


@dataclass(frozen=True, eq=False)
class BinnedColumns:
    """Columns of small codes. An ordered column's bands count from zero, and the code after them is the blank."""

    codes: Ints  # By row and column.
    sizes: tuple[int, ...]  # The number of codes, with the blank.
    ordered: tuple[bool, ...]

    def take(self, rows: Ints) -> Self:
        return type(self)(self.codes[rows], self.sizes, self.ordered)

    def only(self, columns: Ints) -> Self:
        sizes, ordered = (tuple(values[column] for column in columns) for values in (self.sizes, self.ordered))
        return type(self)(np.ascontiguousarray(self.codes[:, columns]), sizes, ordered)

    def inside(self, rule: Rule) -> Bools:
        meets = np.ones(len(self.codes), dtype=bool)
        for column, codes in rule:
            meets &= np.isin(np.arange(self.sizes[column]), codes)[self.codes[:, column]]
        return meets

    def histogram(self, rows: Ints, terms: Floats) -> Floats:
        """The sums of `terms` [row, term] over `rows`, by term, column and code."""
        columns, width = len(self.sizes), max(self.sizes)
        sums, offsets = np.zeros((columns * width, terms.shape[1])), np.arange(columns, dtype=np.int32) * width
        for part in np.array_split(rows, 1 + len(rows) * columns // _CELLS_AT_ONCE):
            slots = (self.codes[part] + offsets).ravel()
            starts = np.arange(len(part) + 1, dtype=np.int32) * columns
            sums += sparse.csc_array((np.ones(len(slots)), slots, starts), shape=(len(sums), len(part))) @ terms[part]
        return sums.T.reshape(-1, columns, width)

    @cached_property
    def runs(self) -> tuple[Ints, Ints, Ints, Floats]:
        """Every condition as a run of codes: its column, start, end and cost. Levels are first put in order."""
        by_column = [_runs(size, ordered) for size, ordered in zip(self.sizes, self.ordered, strict=True)]
        start, end, cost = np.concatenate(by_column).T
        return np.repeat(np.arange(len(by_column)), list(map(len, by_column))), start.astype(int), end.astype(int), cost


@cache
def _runs(size: int, ordered: bool) -> Floats:
    if ordered:
        cuts = [(a, b, _ONE_CUT if a == 0 or b == size - 1 else _TWO_CUTS) for a, b in combinations(range(size), 2)]
        return np.array([*cuts, (size - 1, size, _ONE_CUT)])
    # The best set of levels is among those that lie at one end when they are sorted (Neill's linear-time scan).
    runs = {run for cut in range(1, size) for run in ((0, cut), (cut, size))} | {(a, a + 1) for a in range(size)}
    return np.array([(a, b, log(comb(size, b - a))) for a, b in sorted(runs)])
