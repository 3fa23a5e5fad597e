"""Which candidate is chosen, and why."""

import numpy as np
import pytest
from scipy.special import ndtri

from evenhand.core.options.goals import parse_goal
from evenhand.inference.constraints import ConstraintStatus
from evenhand.policy.choice import Assessment, SafetyMargin, are_fixes, choose
from evenhand.policy.problem import Problem

LIMIT, ERROR = 0.05, 0.01


def assessed(balanced_accuracy, gap, error=ERROR, selected=0.3):
    constraint_status = ConstraintStatus(excess=gap - LIMIT, unfairness=gap, refuted=gap > LIMIT + 2 * error)
    z_slack = np.array([LIMIT - gap, LIMIT + gap]) / error
    return Assessment(
        (balanced_accuracy,), (constraint_status,), z_slack, np.ones(2), selected, 2 * balanced_accuracy - 1, 3_000
    )


def chosen(*assessments, **caution):
    choice = choose(assessments, np.ones(len(assessments), dtype=bool), SafetyMargin(**caution))
    return choice.chosen, choice.basis


def test_the_best_one_with_room_for_sampling_error_is_chosen():
    candidates = assessed(0.8, 0.1), assessed(0.79, 0.049), assessed(0.78, 0.03), assessed(0.77, 0.005)
    assert chosen(*candidates) == (2, "confidence")
    assert chosen(*candidates, confidence=0.999) == (3, "confidence")
    assert chosen(*candidates, test_rows=2_000) == (3, "confirm")
    assert chosen(*candidates, test_rows=100) == (2, "confidence")


def test_more_candidates_need_more_room():
    barely = assessed(0.8, LIMIT - (ndtri(0.9) + 0.3) * ERROR)
    safe = assessed(0.79, 0.01)
    assert chosen(barely, safe)[0] == 0
    assert chosen(barely, safe, *[assessed(0.6, 0.2)] * 100)[0] == 1


def test_a_much_weaker_rule_is_not_chosen_for_being_sure():
    assert chosen(assessed(0.8, 0.01, error=0.05), assessed(0.65, 0.01, error=0.001)) == (0, "estimate")


def test_a_gap_that_may_be_noise_is_not_closed_at_any_price():
    assert chosen(assessed(0.8, 0.09, error=0.05), assessed(0.58, 0.04, error=0.05)) == (0, "within_noise")
    assert chosen(assessed(0.8, 0.3, error=0.05), assessed(0.58, 0.04, error=0.05)) == (1, "estimate")


def test_with_none_within_the_goal_the_nearest_is_shown():
    assert chosen(assessed(0.8, 0.2), assessed(0.7, 0.06), assessed(0.75, 0.1)) == (1, "nearest")


def test_a_rule_that_holds_is_on_the_front_though_an_unsure_one_looks_better():
    candidates = [assessed(0.8, 0.01, error=0.05), assessed(0.79, 0.02), assessed(0.78, 0.025)]
    choice = choose(candidates, np.ones(3, dtype=bool), SafetyMargin())
    assert (choice.chosen, choice.on_front.tolist()) == (1, [True, True, False])


@pytest.mark.parametrize(
    ("goal", "expected"), [("tpr_gap<=0.05", [1, 0, 0, 0, 0, 0]), ("min_tpr>=0.99", [1, 0, 1, 1, 0, 1])]
)
def test_selecting_almost_nobody_or_everybody_or_by_chance_is_no_fix(goal, expected):
    candidates = [assessed(0.7, 0, selected=share) for share in (0.3, 0, 0.02, 0.95, 1)] + [assessed(0.505, 0)]
    assert are_fixes(Problem(None, (parse_goal(goal),)), candidates, assessed(0.8, 0.2)).tolist() == expected
