"""The steered rule: a risk, less a correction for each group that the person may belong to, against one threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.arrays import Floats
from evenhand.decide.link import Link

# A group as (estimate, class) pairs: one for a group of one column, and several for an intersection.
Classes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Correction:
    group: str
    classes: Classes
    without_outcome: float
    with_outcome: float


@dataclass(frozen=True)
class Steering:
    """An estimate holds the chance of each class, given each outcome: [row, outcome, class].

    One that is the same for both outcomes has a single entry on that axis.
    """

    link: Link
    corrections: tuple[Correction, ...]
    threshold: float

    def steered(self, score: Floats, estimates: Sequence[Floats]) -> Floats:
        return self.corrected(self.link(score), estimates)

    def corrected(self, risk: Floats, estimates: Sequence[Floats]) -> Floats:
        # Sums are taken term by term, so that a row gets the same last digit whichever rows come with it.
        steered = risk.copy()
        for each in self.corrections:
            without, with_ = joint_chances(risk, estimates, each.classes)
            steered -= each.without_outcome * without + each.with_outcome * with_
        return steered


def joint_chances(risk: Floats, estimates: Sequence[Floats], classes: Classes) -> tuple[Floats, Floats]:
    """The chance of being in the group without the outcome, and with it. Columns are taken to be independent."""
    without, with_ = 1 - risk, risk
    for estimate, index in classes:
        without, with_ = without * estimates[estimate][:, 0, index], with_ * estimates[estimate][:, -1, index]
    return without, with_


def given_outcome(chances: Floats, outcomes: int) -> Floats:
    """An estimate from a classifier's probabilities, whose classes run through the groups once for each outcome."""
    joint = chances.reshape(len(chances), outcomes, chances.shape[1] // outcomes) + 1e-12
    return joint / np.cumsum(joint, axis=-1)[..., -1:]
