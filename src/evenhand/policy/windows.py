"""The best choice of one option per group, such that the chosen options' windows share a point.

Once the point is fixed the groups are independent, and each takes the best of a run of its options. So the search is
over points, by branch and bound: a box of points reaches at most what the groups could get from any point in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.policy.youden import TIE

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
        return np.cumsum([0, *(own.shape[1] for own in self.lower[:-1])])[:, None]

    def best(self, values: Sequence[Floats]) -> Picks | None:
        """Return the picks with the highest sum of `values`, where -inf bars an option. A tie goes to the earlier."""
        if not all(map(len, values)):
            return None
        if not self._points:
            picks = np.array([own.argmax() for own in values])
            return Picks(picks, True) if all(np.isfinite(own.max()) for own in values) else None
        point, exact = self._best_point(_RunMaxima(np.concatenate(values), max(map(len, values))))
        if point is None:
            return None
        starts, stops = (ends[:, 0] for ends in self._runs(point[:, None], point[:, None]))
        runs = zip(values, starts, stops, strict=True)
        return Picks(np.array([start + own[start:stop].argmax() for own, start, stop in runs]), exact)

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
            bound, reached = np.split(self._objective(maxima, np.hstack([first, middle]), np.hstack([last, middle])), 2)
            if reached.max() > best:
                best, best_point = reached.max(), middle[:, reached.argmax()]
            open_ = np.flatnonzero((bound > best) & self._is_wide(first, last))
            if len(open_) > most_boxes:
                open_, exact = np.sort(open_[np.argsort(-bound[open_], kind="stable")[:most_boxes]]), False
            first, last = first[:, open_], last[:, open_]
        return best_point, exact

    def _objective(self, maxima: "_RunMaxima", first: Ints, last: Ints) -> Floats:
        """For each box, the sum of the groups' best options in it; minus infinity where a group has none."""
        starts, stops = self._runs(first, last)
        total, possible = np.full(first.shape[1], -np.inf), (stops > starts).all(axis=0)
        total[possible] = maxima(starts[:, possible] + self._offsets, stops[:, possible] + self._offsets).sum(axis=0)
        return total

    def _is_wide(self, first: Ints, last: Ints) -> Ints:
        return np.any([points[a] < points[b] for points, a, b in zip(self._points, first, last, strict=True)], axis=0)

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
        """Return each run's largest value. No run may be empty."""
        level = np.minimum(np.frexp(stops - starts)[1], len(self._table)) - 1
        largest = np.maximum(self._table[level, starts], self._table[level, stops - (1 << level)])
        if self._blocks:
            long = stops - starts > 2 * _BLOCK
            largest[long] = np.maximum(largest[long], self._blocks(-(-starts[long] // _BLOCK), stops[long] // _BLOCK))
        return largest


_PRICE_STEPS = 14
_PROHIBITIVE = 1e3
_MOST_TRIED_MOVES = 3_000


@dataclass(frozen=True, eq=False)
class GroupOptions:
    """For each group's options, the true positives found and the weight selected."""

    windows: Windows
    tp: Sequence[Floats]
    selected: Sequence[Floats]

    def at_price(self, price: float) -> Picks | None:
        return self.windows.best([tp - price * selected for tp, selected in zip(self.tp, self.selected, strict=True)])

    def best_f1(self, other_tp: float, other_weight: float) -> Picks | None:
        """Return the picks with the best F1, which is a ratio of two sums over groups, by Dinkelbach's method.

        `other_weight` is the rest of its denominator: all the positives, and those selected outside these groups.
        """
        best, reached = None, -1.0
        while picks := self.at_price(max(reached, 0) / 2):
            f1 = 2 * (other_tp + _at(self.tp, picks).sum()) / (other_weight + _at(self.selected, picks).sum())
            if best and f1 <= reached + TIE:
                return best._replace(exact=picks.exact)
            best, reached = picks, f1
        return best

    def within(self, capacity: float) -> Picks | None:
        """Return picks with many true positives and at most `capacity` selected: a heuristic for this knapsack."""
        fits, exceeds, cheap, dear = self.at_price(_PROHIBITIVE), None, -1e-3, 1.001
        if fits is None or _at(self.selected, fits).sum() > capacity:
            return None
        for _ in range(_PRICE_STEPS):
            picks = self.at_price(price := (cheap + dear) / 2)
            if picks and _at(self.selected, picks).sum() <= capacity:
                fits, dear = picks, price
            else:
                exceeds, cheap = picks, price
        starts = [fits, *filter(None, [exceeds and self._between(fits, exceeds, capacity)])]
        filled = [Picks(self._filled(start.options, capacity), False) for start in starts]
        return max(filled, key=lambda start: _at(self.tp, start).sum())

    def _between(self, fits: Picks, exceeds: Picks, capacity: float) -> Picks | None:
        """Return the best picks once the capacity is shared out in proportion, between `fits` and `exceeds`."""
        small, large = _at(self.selected, fits), _at(self.selected, exceeds)
        most = small + (large - small) * (capacity - small.sum()) / (large - small).sum()
        parts = zip(self.tp, self.selected, most, strict=True)
        return self.windows.best([np.where(selected <= own, tp, -np.inf) for tp, selected, own in parts])

    def _filled(self, picks: Ints, capacity: float) -> Ints:
        """Return the picks after greedy moves, of one group at a time, that use up the capacity."""
        picks = picks.copy()
        for _ in range(_MOST_TRIED_MOVES // len(picks) + 1):
            lower, upper = (
                np.array([own[:, pick] for own, pick in zip(ends, picks, strict=True)])
                for ends in (self.windows.lower, self.windows.upper)
            )
            left, moves = capacity - _at(self.selected, Picks(picks, False)).sum(), []
            for group, pick in enumerate(picks):
                added = self.selected[group] - self.selected[group][pick]
                options = np.flatnonzero((added > 0) & (added <= left))
                others = np.arange(len(picks)) != group
                low = np.maximum(self.windows.lower[group][:, options].T, lower[others].max(axis=0, initial=-np.inf))
                high = np.minimum(self.windows.upper[group][:, options].T, upper[others].min(axis=0, initial=np.inf))
                if len(options := options[(low <= high).all(axis=1)]):
                    # The rows added to the divisor favour long steps over the luck of a single row.
                    more_tp = self.tp[group][options] - self.tp[group][pick] + 1e-9 * added[options]
                    gain = more_tp / (added[options] + left / 4)
                    moves.append((gain.max(), group, options[gain.argmax()]))
            if not moves:
                break
            _, group, picks[group] = max(moves)
        return picks


def _at(options: Sequence[Floats], picks: Picks) -> Floats:
    return np.array([own[pick] for own, pick in zip(options, picks.options, strict=True)])
