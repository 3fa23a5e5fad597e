"""How well probabilities agree with outcomes."""

import numpy as np

from evenhand.core.arrays import Bools, Floats
from evenhand.metrics.ranking import Influenced

# A probability of exactly 0 or 1 has no logit.
NEAREST_TO_CERTAIN = 1e-12
_MOST_STEPS = 60
_WARM_START_ENTRIES = 4096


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
    return np.log(held / (1 - held))


def calibration_slope(probability: Floats, y_true: Bools, weight: Floats) -> Influenced | None:
    """The slope of a logistic regression of the outcome on the score's log odds. Scores come highest first."""
    logit = log_odds(probability)
    if not _classes_overlap(logit, y_true):
        return None
    logit -= logit[len(logit) // 2]
    line = _fit(logit, y_true.astype(float), weight, _warm_start(logit, y_true, weight))
    if line is None:
        return None
    (_, slope), inverse, residual = line
    residual *= inverse[1, 0] + inverse[1, 1] * logit
    return float(slope), residual


def _classes_overlap(logit: Floats, y_true: Bools) -> bool:
    """Where one threshold separates the classes, the slope is infinite."""
    if y_true.all() or not y_true.any():
        return False
    highest_positive, lowest_positive = logit[y_true.argmax()], logit[-1 - y_true[::-1].argmax()]
    highest_negative, lowest_negative = logit[y_true.argmin()], logit[-1 - y_true[::-1].argmin()]
    return bool(lowest_positive < highest_negative and lowest_negative < highest_positive)


def _warm_start(logit: Floats, y_true: Bools, weight: Floats) -> Floats:
    """A fit to runs of neighbouring scores lands so near the answer that one or two full steps finish it."""
    if len(logit) <= 2 * _WARM_START_ENTRIES:
        return np.zeros(2)
    starts = np.arange(0, len(logit), len(logit) // _WARM_START_ENTRIES)
    total, mean_logit, mean_outcome = (
        np.add.reduceat(each, starts) for each in (weight, weight * logit, weight * y_true)
    )
    line = _fit(mean_logit / total, mean_outcome / total, total, np.zeros(2))
    return np.zeros(2) if line is None else line[0]


def _fit(x: Floats, y: Floats, weight: Floats, line: Floats) -> tuple[Floats, Floats, Floats] | None:
    """Newton's method: the intercept and slope, the inverse information, and the residuals."""
    for _ in range(_MOST_STEPS):
        with np.errstate(over="ignore"):
            fitted = 1 / (1 + np.exp(-line[0] - line[1] * x))
        residual = y - fitted
        fitted *= (1 - fitted) * weight
        total, first = fitted.sum(), _dot(fitted, x)
        second = float(np.einsum("i,i,i", fitted, x, x))
        determinant = total * second - first**2
        if not determinant > 0:
            return None
        inverse = np.array([[second, -first], [-first, total]]) / determinant
        step = inverse @ [_dot(weight, residual), np.einsum("i,i,i", weight, residual, x)]
        # The size of the step in log odds. Long steps are shortened, since they can overshoot.
        moved = np.sqrt(max(step[0] ** 2 + (2 * step[0] * step[1] * first + step[1] ** 2 * second) / total, 0))
        line = line + step / max(1, moved / 2)
        # The error left is about the square of the last step.
        if moved < 1e-5:
            return line, inverse, residual
    return None


def _dot(left: Floats, right: Floats | Bools) -> float:
    # BLAS would start threads of its own, beside those that measure the other groups.
    return float(np.einsum("i,i", left, right))
