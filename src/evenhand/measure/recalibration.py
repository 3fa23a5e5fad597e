"""The risk that goes with each score, whatever the score's scale: a smooth logistic curve fitted to the outcomes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from evenhand.core.arrays import Floats

_MOST_STEPS = 50
_LONGEST_STEP = 3.0  # In log odds. Newton's full step can overshoot.
# Prior precisions. They matter only where the outcomes say little, and keep a perfect score's fit finite.
FREE, BEND = 0.01, 2.0


def fit_logistic(
    basis: Floats, positives: Floats, negatives: Floats, ridge: ArrayLike, offset: Floats | float = 0.0
) -> Floats:
    """The coefficients of `basis` [bin, term]. Leading axes of the counts are separate fits, such as resamples."""
    total, terms = positives + negatives, basis.shape[1]
    penalty = np.asarray(ridge, dtype=float) * np.ones(terms)
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    coefficients = np.zeros((*total.shape[:-1], terms))
    for _ in range(_MOST_STEPS):
        risk = expit(offset + coefficients @ basis.T)
        gradient = (positives - total * risk) @ basis - penalty * coefficients
        information = ((total * risk * (1 - risk)) @ products).reshape(*gradient.shape, terms) + np.diag(penalty)
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        moved = np.abs(step @ basis.T).max(axis=-1, keepdims=True)
        coefficients += step / np.maximum(moved / _LONGEST_STEP, 1)
        if moved.max() < 1e-3:
            break
    return coefficients


def bent_line(position: Floats, bends: int) -> tuple[Floats, list[float]]:
    """The basis and the ridge of a line that may bend, over positions on a standard normal scale."""
    knots = np.linspace(-2.5, 2.5, bends + 2)[1:-1]
    hinges = np.maximum(position[:, None] - knots, 0)
    return np.column_stack([np.ones(len(position)), position, hinges]), [FREE, FREE, *[BEND] * bends]
