"""One metric in pairs of independent groups: their difference, their ratio, and how far these pass the limits."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.inference import intervals
from evenhand.inference.intervals import LEVEL, Bounds, Estimates
from evenhand.metrics.definitions import Limits


class Pairs(NamedTuple):
    """The positions of the groups that are compared, and of those that they are compared with."""

    group: Ints
    reference: Ints


@dataclass(frozen=True)
class Contrast:
    """Each array has one entry for each pair."""

    first: Estimates
    second: Estimates
    _bounds: dict[float, tuple[Bounds, Bounds]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def between(cls, estimates: Estimates, pairs: Pairs) -> Self:
        return cls(estimates[pairs.group], estimates[pairs.reference])

    @classmethod
    def with_ideal(cls, estimates: Estimates, ideal: float, pairs: Pairs) -> Self:
        zeros = np.zeros(len(pairs.group))
        return cls(
            estimates[pairs.group], Estimates(estimates.scale, zeros + ideal, zeros, zeros + np.inf, zeros + np.inf)
        )

    def bounds(self, level: float = LEVEL) -> tuple[Bounds, Bounds]:
        if level not in self._bounds:
            self._bounds[level] = self.first.bounds(level), self.second.bounds(level)
        return self._bounds[level]

    def difference(self, level: float = LEVEL) -> Bounds:
        return intervals.difference(*self.bounds(level))

    def ratio(self, level: float = LEVEL) -> Bounds:
        return intervals.ratio(*self.bounds(level))


def excess(higher: Bounds, lower: Bounds, limits: Limits) -> Bounds:
    """Return by how much `higher` lies further above `lower` than any limit allows. Zero or less is within them all.

    Each limit is a linear inequality in the two values, so a rate of zero needs no special case.
    """
    inequalities = [
        *([] if limits.points is None else [(1.0, 1.0, limits.points)]),
        *([] if limits.ratio is None else [(limits.ratio, 1.0, 0.0)]),
        *([] if limits.complement_ratio is None else [(1.0, limits.complement_ratio, 1 - limits.complement_ratio)]),
    ]
    beyond = [
        np.array(intervals.difference(_times(up, higher), _times(down, lower))) - limit
        for up, down, limit in inequalities
    ]
    return Bounds(*np.max(beyond, axis=0))


def tolerated(value: Floats, limits: Limits) -> Floats:
    """Return the smallest difference from each value that passes a limit."""
    sizes = [
        *([] if limits.points is None else [np.full(len(value), limits.points)]),
        *([] if limits.ratio is None else [value * (1 - limits.ratio)]),
        *([] if limits.complement_ratio is None else [(1 - value) * (1 - limits.complement_ratio)]),
    ]
    return np.min(sizes, axis=0)


def _times(factor: float, bounds: Bounds) -> Bounds:
    return Bounds(*(factor * end for end in bounds))
