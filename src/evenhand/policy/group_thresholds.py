"""A threshold for each group."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.policy.aims import Aim, eased
from evenhand.policy.common_threshold import best_threshold
from evenhand.policy.multipliers import MOST_STEERED_GROUPS, steer
from evenhand.policy.problem import Problem
from evenhand.policy.rules import Threshold
from evenhand.policy.steering import Steering, largest_classes
from evenhand.policy.window_search import WindowSearch, fits_windows


class GroupThresholds(NamedTuple):
    by_cell: Floats  # Infinite where nobody is selected.
    common: float  # For groups too small to have their own.
    exact: bool  # Whether no other thresholds do better on these rows.


def group_thresholds(
    problem: Problem, score: Floats, aims: Sequence[Aim] = (Aim(),), common: float | None = None
) -> Iterator[GroupThresholds]:
    """The best thresholds for each aim that can be met."""
    common = best_threshold(problem, score) if common is None else common
    yield from (_by_windows if fits_windows(problem) else _by_multipliers)(problem, score, aims, common)


def _by_windows(problem: Problem, score: Floats, aims: Sequence[Aim], common: float) -> Iterator[GroupThresholds]:
    search = WindowSearch(problem, score, common)
    start = problem.measure(Threshold(common)(score)).estimates if any(any(aim) for aim in aims) else {}
    # Sampling errors are taken at the rates of the last rule found, which are the nearest to those of the next.
    latest = None
    for aim in aims:
        near = start if latest is None or not aim.errors else problem.measure(latest).estimates
        if found := search.best(eased(problem.conditions, aim.ease, start), aim.errors, near):
            yield GroupThresholds(found[0], common, found[1])
            latest = (score >= found[0][problem.sample.grouping.cell]).view(np.uint8)


def _by_multipliers(problem: Problem, score: Floats, aims: Sequence[Aim], common: float) -> Iterator[GroupThresholds]:
    """Steering by the true groups. Each column adds its own shift, so a rare combination borrows from the rest."""
    attributes = problem.sample.attributes
    classes = [largest_classes(each.codes, len(each.levels), MOST_STEERED_GROUPS, 1) for each in attributes]
    of_rows = [_certain(table, each.codes) for table, each in zip(classes, attributes, strict=True)]
    of_cells = [_certain(table, codes) for table, codes in zip(classes, problem.sample.levels_of_cells.T, strict=True)]
    for rule in steer(problem, score, of_rows, classes, aims):
        yield GroupThresholds(_as_thresholds(rule, of_cells), common, False)


def _certain(classes: Ints, codes: Ints) -> Floats:
    return classes[codes][:, None, None] == np.arange(classes.max() + 1)


def _as_thresholds(rule: Steering, cells: Sequence[Floats]) -> Floats:
    """Within a cell the steered score is a straight line in the risk."""
    at_zero, at_one = (rule.corrected(np.full(len(cells[0]), risk), cells) for risk in (0.0, 1.0))
    # The last row that a capacity selects lies exactly on the threshold, and must stay on its side.
    return rule.link.score_at((rule.threshold - 1e-10 - at_zero) / np.maximum(at_one - at_zero, 1e-9))
