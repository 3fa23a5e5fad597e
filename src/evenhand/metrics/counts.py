"""Confusion counts that broadcast over groups, thresholds and resamples alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.arrays import Floats, Ints


@np.errstate(divide="ignore", invalid="ignore")
def divide(numerator: ArrayLike, denominator: ArrayLike, otherwise: float = np.nan) -> Floats:
    """Division in which nothing over nothing is undefined, and raises no warning."""
    quotient = np.asarray(np.divide(numerator, denominator))
    np.copyto(quotient, otherwise, where=np.equal(denominator, 0))
    return quotient


def sums_by(key: Ints, weight: Floats, size: int = 0) -> Floats:
    """The total weight of each key from zero up."""
    return np.bincount(key, weight, size).astype(float, copy=False)


@dataclass(frozen=True)
class Counts:
    """Weight by outcome class and decided class, in the last two axes. With two classes, 1 is the positive one."""

    matrix: Floats

    @classmethod
    def of(cls, tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike) -> Self:
        # Each cell is contiguous in memory, which keeps sums over long sweeps of thresholds fast.
        cells = np.array(np.broadcast_arrays(tn, fp, fn, tp), dtype=float)
        return cls(cells.reshape(2, 2, *cells.shape[1:]).transpose(*range(2, cells.ndim + 1), 0, 1))

    @property
    def tp(self) -> Floats:
        return self.matrix[..., 1, 1]

    @property
    def fp(self) -> Floats:
        return self.matrix[..., 0, 1]

    @property
    def fn(self) -> Floats:
        return self.matrix[..., 1, 0]

    @property
    def tn(self) -> Floats:
        return self.matrix[..., 0, 0]

    @property
    def total(self) -> Floats:
        return self.matrix.sum(axis=(-2, -1))

    @property
    def actual(self) -> Floats:
        """Weight of each outcome class, in the last axis."""
        return self.matrix.sum(axis=-1)

    @property
    def decided(self) -> Floats:
        """Weight of each decided class, in the last axis."""
        return self.matrix.sum(axis=-2)

    @property
    def correct(self) -> Floats:
        """Weight of the right decisions in each class, in the last axis."""
        return np.diagonal(self.matrix, axis1=-2, axis2=-1)
