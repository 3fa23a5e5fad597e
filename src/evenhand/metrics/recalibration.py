"""The risk that goes with each score, whatever the score's scale: a smooth logistic curve fitted to the outcomes."""

import numpy as np
from scipy.special import ndtri

from evenhand.core.arrays import Bools, Floats
from evenhand.metrics.calibration import log_odds
from evenhand.metrics.definitions import are_probabilities
from evenhand.metrics.logistic import fit_logistic
from evenhand.metrics.ranking import Ranking

# Prior precisions. They matter only where the outcomes say little, and keep a perfect score's fit finite.
FREE, BEND = 0.01, 2.0
LINE_RIDGE = (FREE, 1.0)  # For a change of level and of slope.
_BINS = 512
_EVENTS_PER_BEND, _MOST_BENDS = 100, 8
# A jump is added where its chi-squared statistic is this large, which chance gives in about one fit in ten.
_CLEAR_JUMP, _MOST_JUMPS, _JUMP_RIDGE = 10.0, 12, 0.25
_COMMON_SCORE = 0.02  # A score that this share of the rows have gets a risk of its own.
_SUREST = 10.0  # In log odds, or standard deviations.


def bends_for(events: float) -> int:
    return min(int(events // _EVENTS_PER_BEND), _MOST_BENDS)


def linear_spline_basis(position: Floats, bends: int) -> tuple[Floats, list[float]]:
    """Return the basis and the ridge of a line that may bend, over positions on a standard normal scale."""
    knots = np.linspace(-2.5, 2.5, bends + 2)[1:-1]
    hinges = np.maximum(position[:, None] - knots, 0)
    return np.column_stack([np.ones(len(position)), position, hinges]), [FREE, FREE, *[BEND] * bends]


def fit_with_jumps(
    basis: Floats, positives: Floats, negatives: Floats, ridge: list[float], design_effect: float = 1.0
) -> tuple[Floats, Floats]:
    """Return the coefficients of `basis` [bin, term], and what each bin adds to that curve.

    Risk jumps where a score's values have a gap, as one strong yes-or-no input gives them. A curve that smoothed the
    jump over would blame that input.
    """
    terms, total = basis.shape[1], positives + negatives
    for jumps in range(_MOST_JUMPS + 1):
        coefficients, information, risk, _ = fit_logistic(basis, positives, total, [*ridge, *[_JUMP_RIDGE] * jumps])
        variance = total * risk * (1 - risk)
        # The score test of a jump after each bin, allowing for the terms that are there.
        shared = np.cumsum(variance[:, None] * basis, axis=0)
        left = np.cumsum(variance) - (shared * np.linalg.solve(information, shared.T).T).sum(axis=1)
        chi_squared = np.cumsum(positives - total * risk) ** 2 / (left + _JUMP_RIDGE)
        if jumps == _MOST_JUMPS or chi_squared.max() < _CLEAR_JUMP * design_effect:
            break
        basis = np.column_stack([basis, np.arange(len(basis)) <= chi_squared.argmax()])
    return coefficients[:terms], basis[:, terms:] @ coefficients[terms:]


def recalibrated(score: Floats, y_true: Bools, weight: Floats) -> Floats:
    """Return each row's log odds of the outcome, given its score alone. Weights should average 1."""
    ranking, order = Ranking.of_rows(score, y_true, weight)
    above = ranking.tp + ranking.fp
    at_level, position = np.diff(above), -ndtri(np.clip((above[1:] + above[:-1]) / (2 * above[-1]), 1e-9, 1 - 1e-9))
    basis, ridge = linear_spline_basis(position, bends_for(min(ranking.positives, ranking.negatives)))
    # With the score's own scale among the terms, a score that is right is reproduced exactly.
    basis = np.column_stack([basis, _own_scale(ranking.levels, at_level)])
    edges = np.unique([0, *ranking.quantile_depths(_BINS)[:-1], len(at_level)])
    positives, negatives = np.diff(ranking.tp[edges]), np.diff(ranking.fp[edges])
    means = np.add.reduceat(basis * at_level[:, None], edges[:-1]) / np.add.reduceat(at_level, edges[:-1])[:, None]
    coefficients, jumps = fit_with_jumps(means, positives, negatives, [*ridge, FREE], float(np.mean(weight**2)))
    by_level = basis @ coefficients + np.repeat(jumps, np.diff(edges))
    if len(common := np.flatnonzero(at_level >= max(_COMMON_SCORE * above[-1], _EVENTS_PER_BEND))):
        counts = np.diff(ranking.tp)[common, None], at_level[common, None]
        by_level[common] += fit_logistic(np.ones((1, 1)), *counts, FREE, by_level[common, None]).coefficients[:, 0]
    by_row = np.empty(len(score))
    by_row[order] = ranking.by_entry(by_level, by_level)
    return by_row.clip(-_SUREST, _SUREST)


def refitted(log_odds: Floats, y_true: Bools, weight: Floats) -> Floats:
    """Return the same log odds, at the level and slope that fit these rows."""
    if not len(log_odds):
        return log_odds
    basis = np.column_stack([np.ones(len(log_odds)), log_odds - log_odds.mean()])
    change = basis @ fit_logistic(basis, weight * y_true, weight, LINE_RIDGE, log_odds).coefficients
    return (log_odds + change).clip(-_SUREST, _SUREST)


def _own_scale(levels: Floats, at_level: Floats) -> Floats:
    if are_probabilities(levels):
        return log_odds(levels).clip(-_SUREST, _SUREST)
    scaled = levels / np.abs(levels).max()
    centred = scaled - np.average(scaled, weights=at_level)
    return (centred / (np.sqrt(np.average(centred**2, weights=at_level)) or 1)).clip(-_SUREST, _SUREST)
