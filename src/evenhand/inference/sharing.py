"""The copy of an evaluation that is made for sharing, from which no hidden group can be had by subtraction.

Rounding the printed counts is not enough: a precise rate gives its counts back. So the groups that a subtraction
would need are *blurred*: all their figures are computed from rounded counts. Those are each group that holds a
hidden one, and the largest shown part of each blurred group, where rounding changes the least.
Where a hidden person has many rows, or a large weight, the rounding is coarser by as much.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.inference.confusion import Confusion
from evenhand.inference.criteria import Criteria
from evenhand.inference.evaluation import evaluate, reference_pairs, shown_groups
from evenhand.inference.measurement import Measurement
from evenhand.inference.results import Evaluation, Group
from evenhand.inference.subtraction import hidden_person_size
from evenhand.inference.variance import estimate
from evenhand.metrics.counts import Counts, divide
from evenhand.metrics.definitions import CountMetric, Rate

STEP = 5
# Below this many rows, rounding could move a rate by more than 10 points, so the rate is withheld.
FEWEST_ROWS_TO_BLUR = 25
WITHHELD = "too few rows to show once rounded"


def round_count(count: float, coarser: float = 1) -> int:
    return int(STEP * coarser) * round(count / (STEP * coarser))


@dataclass(frozen=True)
class Blur:
    """Which groups' counts are rounded before any figure is computed from them."""

    groups: Bools
    row_weight: float
    coarser: Floats | None = None  # [group, (rows, weight)]: the multiple of the usual step.

    @classmethod
    def of(cls, measurement: Measurement, criteria: Criteria) -> Self:
        confusion, shown = measurement.confusion, shown_groups(measurement, criteria)
        row_weight = float(confusion.counts.total[0] / measurement.rows[0])
        per_person = hidden_person_size(measurement, shown, row_weight)
        # Powers of two say little of the hidden people themselves, and keep a step above two people's worth.
        coarser = np.exp2(np.ceil(np.log2(np.maximum(per_person / 2, 1))))
        return cls(per_person.any(axis=1) & shown, row_weight, coarser)

    @classmethod
    def of_pooled(cls, pooled: Measurement, parts: Sequence[Measurement], criteria: Criteria) -> Self:
        """Pooled figures less one part's are the other's, so what is hidden or blurred in a part is blurred here."""
        own = cls.of(pooled, criteria)
        groups, coarser = own.groups, np.asarray(own.coarser)
        for part in parts:
            blur, hidden = cls.of(part, criteria), ~shown_groups(part, criteria) & (part.rows > 0)
            groups = groups | ((blur.groups | hidden) & shown_groups(pooled, criteria))
            steps = np.asarray(blur.coarser)
            coarser = np.maximum(coarser, np.where(hidden[:, None], steps.max(axis=0), steps))
        return cls(groups, own.row_weight, coarser)

    def coarseness(self, group: int) -> Floats:
        return np.ones(2) if self.coarser is None else self.coarser[group]

    def __call__(self, group: int, weight: Floats) -> Floats:
        """Any sums of one group's weights, as they may be shared."""
        step = STEP * self.row_weight * self.coarseness(group)[1]
        return step * np.round(weight / step) if self.groups[group] else weight

    def of_every_group(self, weight: Floats) -> Floats:
        return np.array([self(group, each) for group, each in enumerate(weight)])


def shared_copy(
    exact: Evaluation, measurement: Measurement, criteria: Criteria, blur: Blur | None = None
) -> Evaluation:
    """The exact evaluation itself where no group is hidden or blurred. Verdicts are always the exact ones."""
    if not (exact.hidden or (blur and blur.groups.any())):
        return exact
    blur = blur or Blur.of(measurement, criteria)
    blurred = evaluate(from_rounded_counts(measurement, blur), criteria, reference_pairs(measurement, criteria))
    return replace(
        blurred,
        groups=tuple(map(_shared_group, exact.groups, blurred.groups, blur.groups.tolist())),
        comparisons=blurred.comparisons,
    )


def from_rounded_counts(measurement: Measurement, blur: Blur) -> Measurement:
    exact = measurement.confusion
    weight = blur.of_every_group(exact.weight)
    coarser = np.array([blur.coarseness(group) for group in range(len(weight))])
    step = STEP * coarser[:, 0, None, None]
    rows = np.where(blur.groups[:, None, None], step * np.round(exact.rows / step), exact.rows)
    change = divide(weight, exact.weight, otherwise=0)
    root = np.sqrt(change).reshape(len(change), -1)
    cross = None if exact.cross is None else exact.cross * root[:, :, None] * root[:, None, :]
    confusion = Confusion(weight, rows, exact.square * change, cross, exact.people, exact.is_plain)
    estimates = {}
    for metric in measurement.metrics:
        if not isinstance(metric, CountMetric):
            found = measurement.estimates[metric.name]
            # At full precision an AUC gives away the product of the two classes' sizes.
            found = replace(found, value=np.where(blur.groups, found.value.round(3), found.value))
        else:
            found = estimate(metric, confusion)
        behind = metric.among(Counts(rows)) if isinstance(metric, Rate) else rows.sum(axis=(1, 2))
        withheld = blur.groups & (behind < FEWEST_ROWS_TO_BLUR * coarser.max(axis=1))
        estimates[metric.name] = replace(found, value=np.where(withheld, np.nan, found.value))
    return replace(measurement, confusion=confusion, estimates=estimates)


def _shared_group(exact: Group, shared: Group, blurred: bool) -> Group:
    if exact.n is None or exact.people is None:
        return exact
    return replace(
        shared,
        blurred=blurred,
        n=round_count(exact.n),
        people=round_count(exact.people),
        counts={name: round_count(count) for name, count in shared.counts.items()},
        among={name: round_count(count) for name, count in shared.among.items()},
        undefined={name: WITHHELD if blurred else reason for name, reason in shared.undefined.items()},
    )
