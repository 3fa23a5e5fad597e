"""A goal as conditions on groups' rates, and how much room a set of decisions leaves in each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.options.goals import Goal
from evenhand.measure.intervals import Estimates
from evenhand.measure.measurement import Measurement
from evenhand.measure.metrics import CountMetric


class Inequalities(NamedTuple):
    """`up * rate[first] - down * rate[second] <= limit`, entry by entry."""

    first: Ints
    second: Ints
    up: Floats
    down: Floats
    limit: Floats

    def slack(self, rate: Floats) -> Floats:
        return self.limit - self.up * rate[self.first] + self.down * rate[self.second]

    def error(self, error: Floats) -> Floats:
        """The slack's standard error, from the groups'."""
        return np.hypot(self.up * error[self.first], self.down * error[self.second])


@dataclass(frozen=True, eq=False)
class Condition:
    """What a goal asks of one metric, in one partition. Groups are positions in a measurement."""

    goal: Goal
    metric: CountMetric
    partition: int
    groups: Ints
    reference: int

    @property
    def comparisons(self) -> int:
        groups = len(self.groups)
        return {"floor": groups, "dir": groups - 1}.get(self.goal.kind, groups * (groups - 1))

    def pairs(self) -> tuple[Ints, Ints]:
        """The groups that are compared, and those that they are compared with."""
        if self.goal.kind == "floor":
            return self.groups, self.groups
        if self.goal.kind == "dir":
            others = self.groups[self.groups != self.reference]
            return others, np.full(len(others), self.reference)
        first, second = np.nonzero(self.groups[:, None] != self.groups)
        return self.groups[first], self.groups[second]

    def inequalities(self) -> Inequalities:
        goal, (group, other) = self.goal, self.pairs()
        at_least = (other, group, goal.least, 1.0, 0.0)
        sides = {
            "gap": [(group, other, 1.0, 1.0, goal.most)],
            "ratio": [at_least],
            "dir": [at_least, (group, other, 1.0, goal.most, 0.0)],
            "floor": [(group, group, 0.0, 1.0, -goal.least)],
        }[goal.kind]
        return Inequalities(*map(np.concatenate, zip(*(np.broadcast_arrays(*side) for side in sides), strict=True)))


def conditions_of(
    goals: Iterable[Goal],
    metrics: Mapping[str, CountMetric],
    members: Sequence[Ints],
    references: Sequence[int],
    counted: Callable[[CountMetric], Bools],
) -> tuple[Condition, ...]:
    """One for each goal, metric and partition that has groups to compare. `counted` marks the groups that take part."""
    found = []
    for goal in goals:
        for metric in (metrics[name] for name in goal.metrics):
            takes_part = counted(metric)
            for partition in range(1, len(members)):
                groups, reference = members[partition][takes_part[members[partition]]], references[partition]
                if len(groups) >= (1 if goal.kind == "floor" else 2) and (goal.kind != "dir" or takes_part[reference]):
                    found.append(Condition(goal, metric, partition, groups, reference))
    return tuple(found)


def standard_error(rate: Floats, trials: Floats) -> Floats:
    """With a hit and a miss added, so that a rate of 0 or 1 does not look certain."""
    padded = (rate * trials + 1) / (trials + 2)
    return np.sqrt(padded * (1 - padded) / (trials + 1))


def room(conditions: Iterable[Condition], estimates: Mapping[str, Estimates]) -> Floats:
    """For every inequality, how many standard errors lie between the estimate and the limit."""
    found = [np.zeros(0)]
    for condition in conditions:
        rates, inequalities = estimates[condition.metric.name], condition.inequalities()
        found.append(inequalities.slack(rates.value) / inequalities.error(standard_error(rates.value, rates.trials)))
    every = np.concatenate(found)
    return np.where(np.isnan(every), -np.inf, every)


def reference_groups(measurement: Measurement, named: Mapping[str, str | None]) -> tuple[int, ...]:
    parts = zip(measurement.partitions, measurement.members, strict=True)
    return tuple(int(members[partition.reference(measurement.rows[members], named)]) for partition, members in parts)
