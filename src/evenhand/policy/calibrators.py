"""Calibrators: from any score to a probability of the outcome."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from evenhand.core.arrays import Floats, Ints
from evenhand.metrics.definitions import are_probabilities
from evenhand.metrics.logistic import fit_logistic

_EDGE = 1e-6
_LEAST_SLOPE = 1e-3  # Per standard deviation. The curve must rise, or it would turn the ranking over.
_RIDGE = 0.1  # A weak prior keeps the slope finite where the score separates the outcomes.


@dataclass(frozen=True)
class PlattScaler:
    of_logit: bool  # Whether the curve takes the score's logit, as it does for scores from 0 to 1.
    slope: float
    intercept: float

    @classmethod
    def fit(cls, score: Floats, outcome: Ints, weight: Floats) -> Self:
        of_logit = are_probabilities(score)
        values = _values(score, of_logit)
        mean, deviation = values.mean(), values.std() or 1.0
        basis, weight = np.stack([np.ones(len(score)), (values - mean) / deviation]).T, weight / weight.mean()
        fitted = fit_logistic(basis, weight * outcome, weight, _RIDGE).coefficients
        slope = max(fitted[1], _LEAST_SLOPE) / deviation
        return cls(of_logit, float(slope), float(fitted[0] - slope * mean))

    def __call__(self, score: Floats) -> Floats:
        return expit(self.slope * _values(score, self.of_logit) + self.intercept)

    def score_at(self, risk: Floats) -> Floats:
        """Return the least score that reaches each risk: infinite for a risk of 1 or more."""
        values = (logit(risk.clip(0, 1)) - self.intercept) / self.slope
        return np.where(np.isinf(values), values, expit(values)) if self.of_logit else values


def _values(score: Floats, of_logit: bool) -> Floats:
    return logit(score.clip(_EDGE, 1 - _EDGE)) if of_logit else score
