"""Tests of whether two groups differ, and the smallest difference that such a test could find."""

import math

import numpy as np
from scipy import special

from evenhand.core.arrays import Floats
from evenhand.inference.intervals import LEVEL, Estimates
from evenhand.metrics.counts import divide

ALPHA = 1 - LEVEL
POWER = 0.8
# A metric with no exact test gets a t test, which needs this many people with each outcome.
FEWEST_FOR_T_TEST = 30


def p_values(group: Estimates, reference: Estimates, tests: int) -> Floats:
    """Two-sided, before correction. `tests` sets the level at which a t quantile is traded for fewer trials."""
    if group.scale in ("log", "linear"):
        return _t_test(group, reference)
    table = zip(group.value, _trials(group, tests), reference.value, _trials(reference, tests), strict=True)
    return np.array([_fisher_on_shares(*row) for row in table])


def holm(p: Floats) -> Floats:
    """P-values corrected so that the chance of any false finding is at most the level. NaN is no test."""
    order = np.argsort(p, axis=None)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(p.shape, np.nan)
    corrected.flat[order] = np.maximum.accumulate(p.flat[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def fisher_exact(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """Twice the smaller tail, so that the test always agrees with the direction of the difference."""
    all_hits = hits + other_hits
    if hits * other_trials > other_hits * trials:
        hits, trials, other_trials = other_hits, other_trials, trials
    # Terms more than 12 standard deviations further out are too small to count.
    reach = int(6 * math.sqrt(min(trials, other_trials))) + 30
    tail = np.arange(max(0, all_hits - other_trials, hits - reach), hits + 1)
    log_chance = _log_choose(trials, tail) + _log_choose(other_trials, all_hits - tail)
    return min(1.0, 2 * float(np.exp(log_chance - _log_choose(trials + other_trials, all_hits)).sum()))


def detectable(group: Estimates, reference: Estimates, tests: int) -> Floats:
    """The true difference that the corrected test finds four times in five; NaN where none would be found."""
    reach = special.ndtri(1 - ALPHA / (2 * tests)) + special.ndtri(POWER)
    if group.scale != "share":
        return reach * np.sqrt(group.variance + reference.variance)
    noise = divide(1, _trials(group, tests)) + divide(1, _trials(reference, tests))
    # On the arcsine scale a rate's variance does not depend on the rate.
    start, step = np.arcsin(np.sqrt(np.clip(reference.value, 0, 1))), reach * np.sqrt(noise) / 2
    up = np.where(start + step <= np.pi / 2, np.sin(start + step) ** 2 - reference.value, np.nan)
    down = np.where(start - step >= 0, reference.value - np.sin(start - step) ** 2, np.nan)
    as_observed = np.where(group.value < reference.value, down, up)
    size = np.where(np.isnan(as_observed), np.fmax(up, down), as_observed) + noise / 2
    return np.where(size <= 1, size, np.nan)


def _trials(estimates: Estimates, tests: int) -> Floats:
    level = 1 - ALPHA / tests
    return estimates.trials * (special.ndtri((1 + level) / 2) / estimates.quantile(level)) ** 2


def _fisher_on_shares(share: float, trials: float, other_share: float, other_trials: float) -> float:
    if math.isnan(share + trials + other_share + other_trials):
        return math.nan
    if share > other_share:
        share, trials, other_share, other_trials = other_share, other_trials, share, trials
    # Effective counts are fractions. They are rounded towards no difference.
    slack = 1e-7
    trials, other_trials = math.floor(trials + slack), math.floor(other_trials + slack)
    hits, other_hits = math.ceil(share * trials - slack), math.floor(other_share * other_trials + slack)
    return fisher_exact(hits, trials, other_hits, other_trials) if hits * other_trials < other_hits * trials else 1.0


def _t_test(group: Estimates, reference: Estimates) -> Floats:
    fewest = np.minimum(group.trials, reference.trials)
    distance = divide(np.abs(group.value - reference.value), np.sqrt(group.variance + reference.variance), otherwise=0)
    p = 2 * special.stdtr(np.maximum(fewest - 1, 1), -distance)
    return np.where(fewest < FEWEST_FOR_T_TEST, np.where(np.isnan(p), np.nan, 1.0), p)


def _log_choose(n: int, k: int | np.ndarray) -> Floats:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
