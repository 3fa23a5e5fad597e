"""Fits a steered rule: one multiplier for each group and rate, by Newton's method on the linear programme's dual.

The direction of each correction comes from the estimates of the groups. The rates that the multipliers are tuned on
are those of the true groups, so a poor estimate costs performance but cannot hide a gap.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.constraints import Condition, standard_error
from evenhand.metrics.counts import Counts
from evenhand.metrics.definitions import CountMetric
from evenhand.metrics.grouping import Attribute, group_name
from evenhand.policy.calibrators import PlattScaler
from evenhand.policy.common_threshold import best_threshold
from evenhand.policy.goal_variants import LEAST_SLACK, GoalVariant, relaxed
from evenhand.policy.problem import Problem
from evenhand.policy.rules import Classes, Correction, SteeredThreshold, capacity_threshold, joint_proba

MOST_ESTIMATED_GROUPS = 20  # Of each column. Boosting grows a tree for each class in each round.
MOST_STEERED_GROUPS = 40  # The largest of each partition.
_STEPS = 24
_CLOSE_ENOUGH = 0.05  # Standard errors.
_NEAR_SHARE = 0.15  # Of the rows: those nearest to the threshold show how the rates answer to the multipliers.


@dataclass(frozen=True, eq=False)
class GroupTarget:
    """What a classifier learns in order to estimate a protected column."""

    class_of_level: Ints  # -1 for the small groups, which share a last class and are not steered.
    group: Ints
    target: Ints
    classes: int

    @classmethod
    def of(cls, attribute: Attribute, outcome: Ints, rows: Ints, outcomes: int, fewest_rows: int) -> Self:
        """Return the classes to learn: with 2 `outcomes`, group and outcome together. `rows` are the training rows."""
        table = largest_classes(attribute.codes[rows], len(attribute.levels), MOST_ESTIMATED_GROUPS, fewest_rows)
        group = np.where(table < 0, table.max() + 1, table)[attribute.codes]
        size = max(int(group.max()) + 1, 2)
        return cls(table, group, group + size * (outcomes - 1) * outcome.astype(np.intp), size * outcomes)


def largest_classes(codes: Ints, levels: int, most: int, fewest_rows: int) -> Ints:
    """Return a class for each of the `most` largest levels that have enough rows, and -1 for the others."""
    size = np.bincount(codes, minlength=levels)
    largest = np.argsort(-size, kind="stable")[:most]
    kept = np.sort(largest[size[largest] >= fewest_rows])
    classes = np.full(levels, -1)
    classes[kept] = np.arange(len(kept))
    return classes


def steer(
    problem: Problem,
    score: Floats,
    estimates: Sequence[Floats],
    classes: Sequence[Ints],
    variants: Sequence[GoalVariant],
) -> Iterator[SteeredThreshold]:
    """Yield a rule for each variant of the goals, starting from the one before.

    `estimates` has one entry for each protected column, shaped as by `given_outcome`. `classes` gives each level's
    class in it, or -1 for none.
    """
    known = _steerable(problem, classes)
    conditions = [kept for own in problem.conditions if (kept := _among(own, known, problem.census.rows))]
    if conditions:
        dual = _Dual(problem, score, estimates, conditions, known)
        multipliers: Floats = np.zeros(len(dual.rates))
        for variant in variants:
            varied = relaxed(conditions, variant.relaxation, dual.start.estimates)
            multipliers = dual.solve(varied, variant.z_margin, multipliers)
            yield dual.rule(multipliers)


def _steerable(problem: Problem, classes: Sequence[Ints]) -> dict[int, Classes]:
    columns = {column.name: (index, column.levels) for index, column in enumerate(problem.sample.attributes)}
    known = {}
    for group, key in enumerate(problem.census.keys):
        places = [(*columns[name], value) for name, value in zip(*key, strict=True)]
        pairs = tuple((index, int(classes[index][levels.index(value)])) for index, levels, value in places)
        if all(index >= 0 for _, index in pairs):
            known[group] = pairs
    return known


def _among(condition: Condition, known: Mapping[int, Classes], size: Floats) -> Condition | None:
    groups = condition.groups[np.isin(condition.groups, list(known))]
    groups = np.sort(groups[np.argsort(-size[groups], kind="stable")[:MOST_STEERED_GROUPS]])
    kind = condition.goal.kind
    usable = len(groups) > (kind != "floor") and (kind != "dir" or condition.reference in groups)
    return replace(condition, groups=groups) if usable else None


class _Dual:
    def __init__(
        self,
        problem: Problem,
        score: Floats,
        estimates: Sequence[Floats],
        conditions: Sequence[Condition],
        known: Mapping[int, Classes],
    ) -> None:
        sample = problem.sample
        self._problem, self._estimates, self._known = problem, estimates, known
        self._scaler = PlattScaler.fit(score, sample.outcome, sample.sample_weight)
        self._risk = self._scaler(score)
        self.start = problem.measure(best_threshold(problem, score)(score))
        self._price = problem.objective.price_at(self.start.estimates[problem.objective.metric.name].value[0])
        self.rates = list(dict.fromkeys((own.metric.name, int(g)) for own in conditions for g in own.groups))
        slopes = {own.metric.name: _slopes(own.metric, self.start.confusion.counts) for own in conditions}
        self._slopes = np.array([slopes[name][group] for name, group in self.rates])
        self._trials = np.fmax([self.start.estimates[name].trials[group] for name, group in self.rates], 1)
        # How much selecting a row is expected to add to each rate, times the total weight: [rate, row].
        self._directions = np.array(
            [
                slope @ joint_proba(self._risk, estimates, known[group])
                for slope, (_, group) in zip(self._slopes, self.rates, strict=True)
            ]
        )

    def solve(self, conditions: Sequence[Condition], z_margin: float, multipliers: Floats) -> Floats:
        matrix, limit = self._inequalities(conditions)
        best, least_miss, stride, previous = multipliers, np.inf, 1.0, np.zeros(len(self._risk))
        for _ in range(_STEPS):
            steered = self._risk - np.einsum("j,ji->i", multipliers, self._directions)
            margin = steered - self._threshold(steered)
            rate = self._reached(margin >= 0)
            error = np.sqrt(matrix**2 @ standard_error(rate, self._trials) ** 2)
            tight = limit - np.minimum(z_margin * error, (1 - LEAST_SLACK) * _slack_at_parity(matrix, limit, rate))
            response = self._response(margin)
            target, binds = _newton_target(matrix, tight, rate + response @ multipliers, response)
            beyond, is_needless = (matrix @ rate - tight) / error, multipliers.any() and not binds.any()
            # Beyond a limit is worse than short of it.
            miss = max(3 * beyond.max(), -beyond[binds].min(initial=0), float(is_needless))
            if miss < least_miss:
                best, least_miss = multipliers, miss
            if miss < _CLOSE_ENOUGH:
                break
            move = np.einsum("j,ji->i", target - multipliers, self._directions)
            # A step that undoes the last one overshot. No step may move the scores by more than half their spread.
            stride = stride / 2 if np.einsum("i,i", move, previous) < 0 else min(1.0, 1.3 * stride)
            share = min(stride, 0.5 * self._risk.std() / max(move.std(), 1e-300))
            multipliers, previous = multipliers + share * (target - multipliers), move
        return best

    def rule(self, multipliers: Floats) -> SteeredThreshold:
        by_group: dict[int, Floats] = {}
        for (_, group), slope, multiplier in zip(self.rates, self._slopes, multipliers, strict=True):
            if abs(multiplier) > 1e-12:
                by_group[group] = by_group.get(group, 0) + multiplier * slope
        keys = self._problem.census.keys
        corrections = tuple(
            Correction(f"{' & '.join(keys[g].attributes)} = {group_name(keys[g].values)}", self._known[g], *w.tolist())
            for g, w in by_group.items()
        )
        rule = SteeredThreshold(self._scaler, corrections, 0.0, outcomes=self._estimates[0].shape[1])
        return replace(rule, threshold=self._threshold(rule.corrected(self._risk, self._estimates)))

    def _threshold(self, steered: Floats) -> float:
        capacity = self._problem.capacity
        return float(self._price) if capacity is None else capacity_threshold(self._problem.ranking(steered), capacity)

    def _reached(self, selected: Bools) -> Floats:
        counts = self._problem.sample.counts_by_step(~selected, 1)
        values = {name: self._problem.metrics[name](counts) for name in {name for name, _ in self.rates}}
        return np.nan_to_num([values[name][group, 0] for name, group in self.rates]).clip(0, 1)

    def _response(self, margin: Floats) -> Floats:
        """Return how fast each rate falls as each multiplier rises."""
        distance, weight = np.abs(margin), self._problem.sample.sample_weight
        nearest = int(_NEAR_SHARE * len(margin))
        reach = max(np.partition(distance, nearest)[nearest], 0.05 * self._risk.std(), 1e-9)
        near = np.flatnonzero(distance <= reach)
        directions = self._directions[:, near]
        # The floor stands in for a small group that has no row near the threshold.
        floor = 1e-3 * (directions**2 * weight[near]).sum(axis=1) + (self._slopes**2).max(axis=1) * weight.mean() * 0.01
        if self._problem.capacity is not None:  # The threshold moves too, and keeps the number selected.
            directions = directions - np.average(directions, axis=1, weights=weight[near])[:, None]
        products = np.einsum("ji,ki->jk", directions * weight[near], directions)
        return (products + np.diag(floor + 1e-9)) / (2 * reach * weight.sum())

    def _inequalities(self, conditions: Sequence[Condition]) -> tuple[Floats, Floats]:
        place = {rate: index for index, rate in enumerate(self.rates)}
        rows, limits, unit = [], [], np.eye(len(place))
        for condition in conditions:
            own = condition.inequalities()
            first, second = (unit[[place[condition.metric.name, g] for g in side.tolist()]] for side in own[:2])
            rows.append(own.up[:, None] * first - own.down[:, None] * second)
            limits.append(own.limit)
        return np.vstack(rows), np.concatenate(limits)


def _slack_at_parity(matrix: Floats, limit: Floats, rate: Floats) -> Floats:
    """Return each inequality's slack if its groups had one rate: their mean, or for a floor the highest there is."""
    common = np.where(limit < 0, 1, np.abs(matrix) @ rate / np.abs(matrix).sum(axis=1))
    return limit - matrix.sum(axis=1) * common


def _slopes(metric: CountMetric, counts: Counts) -> Floats:
    """What one more false positive, and one more true one, add to each group's metric, times the total weight."""
    total = counts.total[0]
    step = 1e-7 * total
    moves = np.array([[[-step, step], [0, 0]], [[0, 0], [-step, step]]])
    padded = counts.matrix + 10 * step
    return np.nan_to_num([(metric(Counts(padded + move)) - metric(Counts(padded))) * total / step for move in moves]).T


def _newton_target(matrix: Floats, limit: Floats, free: Floats, response: Floats) -> tuple[Floats, Ints]:
    """Return the multipliers at which rates of `free - response @ multipliers` meet the limits at the least cost.

    It is Lawson and Hanson's least-distance programme. Also returns which limits bind.
    """
    system = np.vstack([(matrix @ np.linalg.cholesky(response)).T, matrix @ free - limit])
    try:
        solution = nnls(system, np.eye(len(system))[-1])[0]
    except RuntimeError:
        solution = np.zeros(len(limit))
    return matrix.T @ solution / max(1 - system[-1] @ solution, 1e-9), solution > 0
