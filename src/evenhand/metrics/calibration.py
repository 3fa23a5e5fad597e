"""How well probabilities agree with outcomes."""

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.metrics.logistic import fit_logistic
from evenhand.metrics.ranking import Influenced

# A probability of exactly 0 or 1 has no logit.
NEAREST_TO_CERTAIN = 1e-12
_WARM_START_ENTRIES = 2048


def brier(probability: Floats, y_true: Bools, weight: Floats) -> Influenced:
    loss = (probability - y_true) ** 2
    total = weight.sum()
    value = float(_dot(weight, loss) / total)
    return value, (loss - value) / total


def observed_over_expected(probability: Floats, y_true: Bools, weight: Floats) -> Influenced | None:
    expected = _dot(weight, probability)
    if not expected:
        return None
    value = _dot(weight, y_true) / expected
    return value, (y_true - value * probability) / expected


def log_odds(probability: Floats) -> Floats:
    held = np.clip(probability, NEAREST_TO_CERTAIN, 1 - NEAREST_TO_CERTAIN)
    held /= 1 - held
    return np.log(held, out=held)


def calibration_slope(probability: Floats, y_true: Bools, weight: Floats) -> Influenced | None:
    """Return the slope of a logistic regression of the outcome on the score's log odds. Scores come highest first.

    Scores of exactly 0 or 1 have no log odds. They are left out of the fit, and so have no influence.
    """
    kept = slice(np.count_nonzero(probability >= 1), np.count_nonzero(probability > 0))
    logit, y_true, weight = log_odds(probability[kept]), y_true[kept], weight[kept]
    if not _classes_overlap(logit, y_true):
        return None
    columns = np.empty((2, len(logit)))
    columns[0] = 1
    centre = logit[len(logit) // 2]
    logit = np.subtract(logit, centre, out=columns[1])
    positives = weight * y_true
    line = fit_logistic(columns.T, positives, weight, start=_warm_start(logit, positives, weight, centre))
    if not line.converged:
        return None
    of_level, of_slope = np.linalg.inv(line.information)[1]
    logit *= of_slope
    logit += of_level
    influence = np.subtract(y_true, line.risk, out=line.risk)
    influence *= logit
    if len(influence) < len(probability):
        influence = np.pad(influence, (kept.start, len(probability) - kept.stop))
    return float(line.coefficients[1]), influence


def _classes_overlap(logit: Floats, y_true: Bools) -> bool:
    """Return whether no threshold separates the classes. Where one does, the slope is infinite."""
    if y_true.all() or not y_true.any():
        return False
    highest_positive, lowest_positive = logit[y_true.argmax()], logit[-1 - y_true[::-1].argmax()]
    highest_negative, lowest_negative = logit[y_true.argmin()], logit[-1 - y_true[::-1].argmin()]
    return bool(lowest_positive < highest_negative and lowest_negative < highest_positive)


def _warm_start(logit: Floats, positives: Floats, weight: Floats, centre: float) -> Floats:
    """Return a fit to runs of neighbouring scores, which is so near the answer that one step finishes it."""
    calibrated = np.array([centre, 1.0])
    if len(logit) <= 4 * _WARM_START_ENTRIES:
        return calibrated
    # Runs of equal width: those of equal length are so wide in the tails that they cost a second step.
    edges = np.linspace(logit[0], logit[-1], _WARM_START_ENTRIES, endpoint=False)
    starts = np.unique(np.searchsorted(-logit, -edges))
    total, logit_sum, positives = (np.add.reduceat(values, starts) for values in (weight, weight * logit, positives))
    line = fit_logistic(np.array([np.ones(len(total)), logit_sum / total]).T, positives, total, start=calibrated)
    return line.coefficients if line.converged else calibrated


def _dot(left: Floats, right: Floats | Bools) -> float:
    # BLAS would start threads of its own, beside those that measure the other groups.
    return float(np.einsum("i,i", left, right))
