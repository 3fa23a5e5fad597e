"""Two ways of selecting, measured on the same people, with intervals that allow for the pairing."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.confusion import renumbered
from evenhand.inference.intervals import LEVEL
from evenhand.inference.results import Interval, finite
from evenhand.metrics.counts import Counts, divide, sums_by
from evenhand.metrics.definitions import FPR, PPV, SELECTION_RATE, TPR
from evenhand.metrics.ranking import auc_of_rows

RATES = (TPR, FPR, PPV, SELECTION_RATE)
_KINDS = (2, 2, 3)  # Outcome, first decision, and whether the second score is below, at or above its cut.


class Paired(NamedTuple):
    first: float | None = None
    second: float | None = None
    difference: Interval = Interval()  # First minus second.
    p_value: float | None = None


@dataclass(frozen=True)
class PairedRows:
    kind: Ints
    y_true: Bools
    first_score: Floats | None
    second_score: Floats
    weight: Floats
    cluster: Ints | None

    @staticmethod
    def kinds(outcome: Ints, decision: Ints, side: Ints) -> Ints:
        return np.ravel_multi_index((outcome, decision, side), _KINDS)

    def take(self, rows: Ints) -> Self:
        taken = {each.name: array[rows] for each in fields(self) if (array := getattr(self, each.name)) is not None}
        return replace(self, **taken)

    @property
    def people(self) -> int:
        return len(self.kind) if self.cluster is None else len(np.unique(self.cluster))


def paired_metrics(rows: PairedRows, tied_share: float) -> tuple[dict[str, Paired], tuple[Counts, Counts]]:
    """One group's figures, and its counts under each way. `tied_share` of the rows tied at the cut are selected."""
    outcome, decision, side = np.indices(_KINDS).reshape(3, -1)
    units = [_unit_counts(outcome, chance) for chance in (decision, np.array([0, tied_share, 1])[side])]
    weight = sums_by(rows.kind, rows.weight, len(outcome))
    first, second = (Counts(np.tensordot(weight, unit.matrix, 1)) for unit in units)
    compare, found = _comparer(rows), {}
    for rate in RATES:
        values = [float(rate(counts)) for counts in (first, second)]
        one, other = (
            divide(rate.hits(unit) - value * rate.among(unit), rate.among(counts))
            for unit, value, counts in zip(units, values, (first, second), strict=True)
        )
        counted = (rate.among(units[0]) + rate.among(units[1]) > 0)[rows.kind]
        found[rate.name] = compare(values[0], values[1], (one - other)[rows.kind], counted)
    if rows.first_score is not None:
        areas = [auc_of_rows(score, rows.y_true, rows.weight) for score in (rows.first_score, rows.second_score)]
        rarer = rows.y_true == (rows.y_true.mean() < 0.5)
        found["auc"] = (
            compare(areas[0][0], areas[1][0], areas[0][1] - areas[1][1], rarer) if areas[0] and areas[1] else Paired()
        )
    return found, (first, second)


def _unit_counts(outcome: Ints, chance: Floats | Ints) -> Counts:
    return Counts.of(
        tp=outcome * chance, fp=(1 - outcome) * chance, fn=outcome * (1 - chance), tn=(1 - outcome) * (1 - chance)
    )


def _comparer(rows: PairedRows) -> Callable[[float, float, Floats, Bools], Paired]:
    cluster = None if rows.cluster is None else renumbered(rows.cluster)

    def squares(by_row: Floats) -> float:
        by_person = by_row if cluster is None else np.bincount(cluster, by_row)
        return float(np.einsum("i,i", by_person, by_person))

    def compare(first: float, second: float, influence: Floats, counted: Bools) -> Paired:
        if np.isnan(first + second):
            return Paired(finite(first), finite(second))
        weight, influence = rows.weight * counted, influence * rows.weight
        people = weight.sum() ** 2 / squares(weight)
        # As Bonett and Price do, add one person who differs each way: agreement among a few is not certainty.
        error = np.sqrt(max(squares(influence), np.einsum("i,i", influence, influence)) + 2 / people**2)
        dof, apart = max(people - 1, 1), first - second
        reach = special.stdtrit(dof, (1 + LEVEL) / 2) * error
        interval = Interval(apart, max(float(apart - reach), -1.0), min(float(apart + reach), 1.0))
        return Paired(first, second, interval, float(2 * special.stdtr(dof, -abs(apart) / error)))

    return compare
