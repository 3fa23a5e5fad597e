"""The front, and the choice of the candidate to deploy. Only validation rows are seen here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from scipy.special import ndtr, ndtri

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.inference.constraints import ConstraintStatus, constraint_status, z_slack
from evenhand.inference.measurement import Measurement
from evenhand.policy.goal_variants import GoalVariant, goal_variants_around
from evenhand.policy.problem import Problem

POWER = 0.8
# Candidates are measured on the same rows, and so share most of their sampling error. This is the part that is each
# one's own, and that picking the best can turn in its favour. benchmarks/mitigate/truth.py checks the result.
OWN_ERROR = 0.15
# On the average of k folds' models a gap drifts by about this over k - 1 standard errors: benchmarks/mitigate/drift.py.
DRIFT = 1.4
# A fix keeps at least this part of the unmitigated rule's selected, of its unselected, and of its lead over chance.
LEAST_SHARE_KEPT, LEAST_YOUDEN_KEPT = 0.25, 0.1
# Rates near 0 or 1 have little sampling error, so a poor enough rule is always sure to be fair. The choice therefore
# limits what it gives up, as shares of a rule's lead over chance: first from the best rule that is not shown to fail,
# in order to meet the goal as an estimate, and then from the best that meets it, in order to lower the risk.
PRICES_OF_SURE, PRICES_OF_UNSURE = (0.5, 0.25), (0.2, 0.05)
_TYPICAL_CANDIDATES = 60
_STEPS = 1_000
# What the choice rests on, from the strongest: likely to be confirmed by the test rows; the goal met with confidence;
# the goal met as an estimate; a miss that chance could explain, where meeting the goal costs too much; the nearest
# miss; the user's own pick.
Basis = Literal["confirm", "confidence", "estimate", "within_noise", "nearest", "user"]


@dataclass(frozen=True, eq=False)
class Assessment:
    """One candidate on its validation rows."""

    objective: tuple[float, ...]  # The objective, and then whatever settles a tie in it.
    statuses: tuple[ConstraintStatus, ...]  # One for each goal that has groups to compare.
    z_slack: Floats  # In standard errors, rounded down so that a million pairs of groups take little space.
    pairs: Ints  # How many inequalities have each z-slack.
    selected: float
    youden: float
    rows: int

    @classmethod
    def of(cls, problem: Problem, measurement: Measurement, confidence: float, auc: float | None = None) -> Self:
        """Return the assessment of measured decisions. Given an `auc`, that is the objective."""
        estimates, conditions = measurement.estimates, problem.conditions
        reached = float(np.nan_to_num(estimates[problem.objective.metric.name].value[0], nan=-np.inf))
        goals = dict.fromkeys(condition.goal for condition in conditions)
        limited = [condition for condition in conditions if condition.goal.most < 1 or condition.goal.least > 0]
        steps, pairs = np.unique(np.floor(z_slack(limited, estimates) * _STEPS), return_counts=True)
        return cls(
            (reached,) if auc is None else (auc, reached),
            tuple(constraint_status(goal, conditions, estimates, confidence) for goal in goals),
            steps / _STEPS,
            pairs,
            float(estimates["selection_rate"].value[0]),
            2 * float(estimates["balanced_accuracy"].value[0]) - 1,
            len(problem.sample),
        )

    @property
    def is_met(self) -> bool:
        return all(status.is_met for status in self.statuses)


@dataclass(frozen=True)
class SafetyMargin:
    confidence: float = 0.9
    test_rows: int | None = None  # Given where the test rows are to have a good chance of confirming the choice.
    folds: int | None = None  # Given where rules are fitted out of fold, and applied to the folds' average.

    @property
    def _wider(self) -> float:
        return float(np.hypot(1, DRIFT / (self.folds - 1))) if self.folds else 1.0

    def goal_variants(self, rows: int) -> tuple[GoalVariant, ...]:
        luck = luck_of_picking(_TYPICAL_CANDIDATES)
        needed = [float(ndtri(self.confidence)) * self._wider + luck]
        if self.test_rows:
            noisier = np.sqrt(rows / self.test_rows)
            needed.append(float(ndtri(self.confidence) * noisier + ndtri(POWER) * np.hypot(self._wider, noisier)))
        return goal_variants_around(*needed)

    def risk(self, assessment: Assessment, candidates: int) -> float:
        """Return a union bound on the probability that some pair of groups truly misses a limit."""
        return float(ndtr((luck_of_picking(candidates) - assessment.z_slack) / self._wider) @ assessment.pairs)

    def risk_of_no_confirmation(self, assessment: Assessment) -> float:
        """Return about how likely the test rows are to leave the goal unconfirmed.

        It leaves out the winner's curse, which is offset by the choice landing a little inside its target.
        """
        noisier = np.sqrt(assessment.rows / (self.test_rows or 1))
        needed = ndtri(self.confidence) * noisier
        return float(ndtr((needed - assessment.z_slack) / np.hypot(self._wider, noisier)) @ assessment.pairs)


def luck_of_picking(candidates: int) -> float:
    """Return the winner's curse in standard errors: how much too fair the best of so many candidates looks."""
    return OWN_ERROR * float(np.sqrt(2 * np.log(candidates)))


def are_fixes(problem: Problem, assessments: Sequence[Assessment], unmitigated: Assessment) -> Bools:
    """Return which rules are of use. Selecting nobody, everybody or at random closes any gap, and is no fix."""
    selected, youden = np.array([(own.selected, own.youden) for own in assessments]).T
    # A floor may be met only by selecting nearly everybody, and then that is what was asked for.
    if any(goal.kind == "floor" for goal in problem.goals):
        return (selected > 0) & (selected < 1)
    usual = unmitigated.selected
    fixes = (selected > LEAST_SHARE_KEPT * usual) & (1 - selected > LEAST_SHARE_KEPT * (1 - usual))
    return fixes & (youden > LEAST_YOUDEN_KEPT * max(unmitigated.youden, 0))


@dataclass(frozen=True, eq=False)
class Choice:
    chosen: int
    basis: Basis
    on_front: Bools
    holds: Bools  # Whether each candidate meets the goals with the confidence asked for.
    before_confirming: int | None = None  # What would have been chosen with no regard to confirmation.


def choose(assessments: Sequence[Assessment], offered: Bools, safety_margin: SafetyMargin) -> Choice:
    """Return the candidate to deploy, and the front. At least one must be offered. A tie goes to the earlier."""
    count = int(offered.sum())
    risk = np.array([safety_margin.risk(own, count) for own in assessments])
    met = offered & np.array([own.is_met for own in assessments])
    holds = met & (risk <= 1 - safety_margin.confidence)
    unrefuted = offered & [not any(status.refuted for status in own.statuses) for own in assessments]

    def affordable(for_goal: float, for_safety: float) -> Bools:
        return _costs_at_most(for_safety, assessments, met & _costs_at_most(for_goal, assessments, unrefuted))

    sure = holds & affordable(*PRICES_OF_SURE)
    confirmable = sure & [
        bool(safety_margin.test_rows) and safety_margin.risk_of_no_confirmation(own) <= 1 - POWER for own in assessments
    ]
    safest = affordable(*PRICES_OF_UNSURE)
    safest &= risk <= 1.25 * risk[safest].min(initial=np.inf) + 0.05
    excess = np.array([max((status.excess for status in own.statuses), default=0) for own in assessments])

    def nearest(among: Bools) -> Bools:
        return among & (excess <= excess[among].min(initial=np.inf))

    near_miss = nearest(_costs_at_most(PRICES_OF_UNSURE[1], assessments, unrefuted))
    pools: dict[Basis, Bools] = {
        "confirm": confirmable,
        "confidence": sure,
        "estimate": safest,
        "within_noise": near_miss & met.any(),
        "nearest": near_miss if near_miss.any() else nearest(offered),
    }
    basis, pool = next((basis, pool) for basis, pool in pools.items() if pool.any())
    on_front = _front(assessments, offered, pool)
    before_confirming = _best(assessments, sure) if basis == "confirm" else None
    return Choice(_best(assessments, pool & on_front), basis, on_front, holds, before_confirming)


def _best(assessments: Sequence[Assessment], among: Bools) -> int:
    return max(np.flatnonzero(among).tolist(), key=lambda index: assessments[index].objective)


def _costs_at_most(share: float, assessments: Sequence[Assessment], among: Bools) -> Bools:
    """Return those `among` that give up at most `share` of the best one's lead over chance."""
    if not among.any():
        return among.copy()
    best = assessments[_best(assessments, among)].youden
    return among & [own.youden >= best - share * abs(best) for own in assessments]


def _front(assessments: Sequence[Assessment], offered: Bools, is_safe: Bools) -> Bools:
    """Return which candidates are on the Pareto front. One that is safe is never beaten by one that is not."""
    costs = [[*np.negative(own.objective), *(goal.unfairness for goal in own.statuses)] for own in assessments]
    on_front = np.zeros(len(assessments), dtype=bool)
    on_front[offered] = pareto_ranks(np.column_stack([costs, ~is_safe])[offered]) == 0
    return on_front


def pareto_ranks(costs: Floats) -> Ints:
    """Return 0 for the rows of `costs` that no other beats, 1 for those that only these beat, and so on.

    A row beats another if it is no higher in any column and lower in one. Undefined counts as the highest cost.
    """
    costs = np.where(np.isnan(costs), np.inf, costs)
    beats = np.asarray((costs[:, None] <= costs).all(axis=-1) & (costs[:, None] < costs).any(axis=-1))
    ranks = np.full(len(costs), -1)
    while (left := ranks < 0).any():
        ranks[left & ~beats[left].any(axis=0)] = ranks.max() + 1
    return ranks
