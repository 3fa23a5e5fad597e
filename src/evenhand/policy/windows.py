"""The best choice of one option per group, such that the chosen options' windows share a point.

Once the point is fixed the groups are independent, and each takes the best of a run of its options. So the search is
over points, by branch and bound: a box of points is worth at most what the groups could get from any point in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Floats, Ints

# Boxes times groups that one round may evaluate, and ten times as many for one rate. Past this only the most
# promising boxes are kept.
MOST_EVALUATIONS = 400_000
_BLOCK, _LONG = 8, 2**14
_PARTS = {1: 64, 2: 6}  # Of each side of a box, by the number of sides.


class Picks(NamedTuple):
    options: Ints  # One for each group.
    exact: bool


@dataclass(frozen=True, eq=False)
class Windows:
    """For each group, its options' ends as [dimension, option]. Both ends must rise, or stay, along the options."""

    lower: Sequence[Floats]
    upper: Sequence[Floats]

    @cached_property
    def _points(self) -> list[Floats]:
        # Windows that share a point also share the highest of their lower ends.
        return [np.sort(ends) for ends in np.concatenate(self.lower, axis=1)]

    @cached_property
    def _offsets(self) -> Ints:
        return np.cumsum([0, *(each.shape[1] for each in self.lower[:-1])])[:, None]

    def best(self, values: Sequence[Floats]) -> Picks | None:
        """`values` holds each option's worth, or minus infinity. A tie goes to the earlier option."""
        if not all(map(len, values)):
            return None
        if not self._points:
            picks = np.array([each.argmax() for each in values])
            return Picks(picks, True) if all(np.isfinite(each.max()) for each in values) else None
        point, exact = self._best_point(_RunMaxima(np.concatenate(values), max(map(len, values))))
        if point is None:
            return None
        starts, stops = (each[:, 0] for each in self._runs(point[:, None], point[:, None]))
        runs = zip(values, starts, stops, strict=True)
        return Picks(np.array([start + each[start:stop].argmax() for each, start, stop in runs]), exact)

    def _best_point(self, maxima: "_RunMaxima") -> tuple[Ints | None, bool]:
        sides = len(self._points)
        parts = _PARTS.get(sides, 3)
        most_boxes = max(MOST_EVALUATIONS * (10 if sides == 1 else 1) // (len(self.lower) * parts**sides), 8)
        first: Ints = np.zeros((sides, 1), dtype=np.intp)
        last: Ints = first + len(self._points[0]) - 1
        best, best_point, exact = -np.inf, None, True
        while first.size:
            first, last = _divided(first, last, parts)
            middle = (first + last) // 2
            bound, reached = np.split(self._worth(maxima, np.hstack([first, middle]), np.hstack([last, middle])), 2)
            if reached.max() > best:
                best, best_point = reached.max(), middle[:, reached.argmax()]
            open_ = np.flatnonzero((bound > best) & self._is_wide(first, last))
            if len(open_) > most_boxes:
                open_, exact = np.sort(open_[np.argsort(-bound[open_], kind="stable")[:most_boxes]]), False
            first, last = first[:, open_], last[:, open_]
        return best_point, exact

    def _worth(self, maxima: "_RunMaxima", first: Ints, last: Ints) -> Floats:
        """For each box, the sum of the groups' best options in it; minus infinity where a group has none."""
        starts, stops = self._runs(first, last)
        total, possible = np.full(first.shape[1], -np.inf), (stops > starts).all(axis=0)
        total[possible] = maxima(starts[:, possible] + self._offsets, stops[:, possible] + self._offsets).sum(axis=0)
        return total

    def _is_wide(self, first: Ints, last: Ints) -> Ints:
        return np.any([each[a] < each[b] for each, a, b in zip(self._points, first, last, strict=True)], axis=0)

    def _runs(self, first: Ints, last: Ints) -> tuple[Ints, Ints]:
        """For each group and box, the run of options whose windows reach into the box."""
        starts = np.zeros((len(self.lower), first.shape[1]), dtype=np.intp)
        stops = np.full(starts.shape, np.iinfo(np.intp).max)
        for side, points in enumerate(self._points):
            low, high = points[first[side]], points[last[side]]
            np.maximum(starts, [upper[side].searchsorted(low, "left") for upper in self.upper], out=starts)
            np.minimum(stops, [lower[side].searchsorted(high, "right") for lower in self.lower], out=stops)
        return starts, stops


def _divided(first: Ints, last: Ints, parts: int) -> tuple[Ints, Ints]:
    for side in range(len(first)):
        edges = first[side, :, None] + (last[side] - first[side] + 1)[:, None] * np.arange(parts + 1) // parts
        box, part = np.nonzero(edges[:, 1:] > edges[:, :-1])
        first, last = first[:, box], last[:, box]
        first[side], last[side] = edges[box, part], edges[box, part + 1] - 1
    return first, last


class _RunMaxima:
    """The largest value of any run, in constant time: two runs of a length that is a power of two cover it.

    Long runs take the whole blocks within them from a table of blocks, which keeps a large table's size linear.
    """

    def __init__(self, values: Floats, longest: int) -> None:
        levels = longest.bit_length() if longest < _LONG else _BLOCK.bit_length()
        self._table = np.empty((levels, len(values)))
        self._table[0] = values
        for level in range(1, levels):
            half, shorter = 2 ** (level - 1), self._table[level - 1, : len(values) - 2 ** (level - 1) + 1]
            np.maximum(shorter[:-half], shorter[half:], out=self._table[level, : len(shorter) - half])
        blocks = self._table[-1, : len(values) - _BLOCK + 1 : _BLOCK]
        self._blocks = None if longest < _LONG else _RunMaxima(blocks, longest // _BLOCK)

    def __call__(self, starts: Ints, stops: Ints) -> Floats:
        """No run may be empty."""
        level = np.minimum(np.frexp(stops - starts)[1], len(self._table)) - 1
        found = np.maximum(self._table[level, starts], self._table[level, stops - (1 << level)])
        if self._blocks:
            long = stops - starts > 2 * _BLOCK
            found[long] = np.maximum(found[long], self._blocks(-(-starts[long] // _BLOCK), stops[long] // _BLOCK))
        return found
