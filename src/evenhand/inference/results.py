"""The plain, readable figures of one set of decisions. `None` is undefined."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evenhand.inference.intervals import Bounds
from evenhand.metrics.grouping import Values

Verdict = Literal["gap", "ok", "unclear"]
Basis = Literal["difference", "ratio"]


class Interval(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None


def finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def intervals(bounds: Bounds) -> list[Interval]:
    ends = ([number if math.isfinite(number) else None for number in each.tolist()] for each in bounds)
    return list(map(Interval, *ends))


@dataclass(frozen=True)
class Group:
    """A hidden group is too small to show: it has a name and no figures."""

    attributes: tuple[str, ...]
    values: Values
    hidden: bool
    n: int | None  # Rows.
    people: int | None
    counts: Mapping[str, float]  # Weighted.
    metrics: Mapping[str, Interval]
    among: Mapping[str, int]  # For each rate, the rows that it is a share of.
    undefined: Mapping[str, str]  # Why a metric has no value.
    blurred: bool = False  # Its figures come from rounded counts.


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    basis: Basis
    # The interval that the verdict rests on, so that the two never disagree, and its level.
    shown: Interval
    level: float
    p_value: float | None  # Corrected over everything that gets a verdict.
    worse_off: bool | None  # Whether the difference runs against this group.
    rows_affected: int | None  # How many of its rows would change at the reference's rate.
    detectable: float | None  # The smallest true difference that would usually be called a gap.
    reason: str | None  # Why the metric cannot be compared at all.


@dataclass(frozen=True)
class Comparison:
    attributes: tuple[str, ...]
    values: Values
    reference: Values
    metric: str
    difference: Interval
    ratio: Interval
    judgement: Judgement | None = None

    @property
    def verdict(self) -> Verdict | None:
        return self.judgement.verdict if self.judgement else None


@dataclass(frozen=True)
class Spread:
    attributes: tuple[str, ...]
    metric: str
    range: float | None
    variance: float | None
    variance_beyond_noise: float | None
    left_out: tuple[Values, ...]  # Hidden groups, and those where the metric is undefined.


@dataclass(frozen=True)
class Evaluation:
    groups: tuple[Group, ...]  # The first is the whole file.
    comparisons: tuple[Comparison, ...]
    spread: tuple[Spread, ...]
    labels: Mapping[str, str]  # Each metric's name in words.

    @property
    def whole(self) -> Group:
        return self.groups[0]

    @property
    def hidden(self) -> tuple[Group, ...]:
        return tuple(group for group in self.groups if group.hidden)
