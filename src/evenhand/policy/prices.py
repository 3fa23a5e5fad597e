"""Objectives over windows. Each is solved by putting a price on a selection, which makes it a sum over groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.policy.windows import Picks, Windows
from evenhand.policy.youden import TIE

_PRICE_STEPS = 14
_PROHIBITIVE = 1e3
_MOST_TRIED_MOVES = 3_000


@dataclass(frozen=True, eq=False)
class Options:
    """For each group's options, the true positives found and the weight selected."""

    windows: Windows
    tp: Sequence[Floats]
    selected: Sequence[Floats]

    def at_price(self, price: float) -> Picks | None:
        return self.windows.best([tp - price * selected for tp, selected in zip(self.tp, self.selected, strict=True)])

    def best_f1(self, other_tp: float, other_weight: float) -> Picks | None:
        """Dinkelbach's method: F1 is a ratio of two sums over groups, and each round raises it until it is the best.

        `other_weight` is the rest of its denominator: all the positives, and those selected outside these groups.
        """
        best, reached = None, -1.0
        while picks := self.at_price(max(reached, 0) / 2):
            f1 = 2 * (other_tp + _at(self.tp, picks).sum()) / (other_weight + _at(self.selected, picks).sum())
            if best and f1 <= reached + TIE:
                return best._replace(exact=picks.exact)
            best, reached = picks, f1
        return best

    def within(self, room: float) -> Picks | None:
        """The most true positives for at most `room` selected. It is a knapsack, and the answer may not be the best."""
        fits, exceeds, cheap, dear = self.at_price(_PROHIBITIVE), None, -1e-3, 1.001
        if fits is None or _at(self.selected, fits).sum() > room:
            return None
        for _ in range(_PRICE_STEPS):
            picks = self.at_price(price := (cheap + dear) / 2)
            if picks and _at(self.selected, picks).sum() <= room:
                fits, dear = picks, price
            else:
                exceeds, cheap = picks, price
        starts = [fits, *filter(None, [exceeds and self._between(fits, exceeds, room)])]
        filled = [Picks(self._filled(each.options, room), False) for each in starts]
        return max(filled, key=lambda each: _at(self.tp, each).sum())

    def _between(self, fits: Picks, exceeds: Picks, room: float) -> Picks | None:
        """The selection jumps at the last price. This shares the room out among the groups, along that jump."""
        small, large = _at(self.selected, fits), _at(self.selected, exceeds)
        most = small + (large - small) * (room - small.sum()) / (large - small).sum()
        parts = zip(self.tp, self.selected, most, strict=True)
        return self.windows.best([np.where(selected <= own, tp, -np.inf) for tp, selected, own in parts])

    def _filled(self, picks: Ints, room: float) -> Ints:
        """Moves one group at a time, by the step that finds the most for each row, while the windows share a point."""
        picks = picks.copy()
        for _ in range(_MOST_TRIED_MOVES // len(picks) + 1):
            lower, upper = (
                np.array([own[:, pick] for own, pick in zip(ends, picks, strict=True)])
                for ends in (self.windows.lower, self.windows.upper)
            )
            left, moves = room - _at(self.selected, Picks(picks, False)).sum(), []
            for group, pick in enumerate(picks):
                added = self.selected[group] - self.selected[group][pick]
                options = np.flatnonzero((added > 0) & (added <= left))
                others = np.arange(len(picks)) != group
                low = np.maximum(self.windows.lower[group][:, options].T, lower[others].max(axis=0, initial=-np.inf))
                high = np.minimum(self.windows.upper[group][:, options].T, upper[others].min(axis=0, initial=np.inf))
                if len(options := options[(low <= high).all(axis=1)]):
                    # The rows added to the divisor favour long steps over the luck of a single row.
                    found = self.tp[group][options] - self.tp[group][pick] + 1e-9 * added[options]
                    worth = found / (added[options] + left / 4)
                    moves.append((worth.max(), group, options[worth.argmax()]))
            if not moves:
                break
            _, group, picks[group] = max(moves)
        return picks


def _at(options: Sequence[Floats], picks: Picks) -> Floats:
    return np.array([each[pick] for each, pick in zip(options, picks.options, strict=True)])
