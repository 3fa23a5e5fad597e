"""The steered rule: a risk, less a correction for each group that the person may belong to, against one threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.metrics.grouping import Attribute
from evenhand.policy.calibrators import PlattScaler

MOST_ESTIMATED_GROUPS = 20  # Of each column. Boosting grows a tree for each class in each round.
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

    link: PlattScaler
    corrections: tuple[Correction, ...]
    threshold: float

    def steered(self, score: Floats, estimates: Sequence[Floats]) -> Floats:
        return self.corrected(self.link(score), estimates)

    def corrected(self, risk: Floats, estimates: Sequence[Floats]) -> Floats:
        # Sums are taken term by term, so that a row gets the same last digit whichever rows come with it.
        steered = risk.copy()
        for each in self.corrections:
            without, with_ = joint_proba(risk, estimates, each.classes)
            steered -= each.without_outcome * without + each.with_outcome * with_
        return steered


def joint_proba(risk: Floats, estimates: Sequence[Floats], classes: Classes) -> tuple[Floats, Floats]:
    """The chance of being in the group without the outcome, and with it. Columns are taken to be independent."""
    without, with_ = 1 - risk, risk
    for estimate, index in classes:
        without, with_ = without * estimates[estimate][:, 0, index], with_ * estimates[estimate][:, -1, index]
    return without, with_


def given_outcome(proba: Floats, outcomes: int) -> Floats:
    """An estimate from a classifier's probabilities, whose classes run through the groups once for each outcome."""
    joint = proba.reshape(len(proba), outcomes, proba.shape[1] // outcomes) + 1e-12
    return joint / np.cumsum(joint, axis=-1)[..., -1:]


@dataclass(frozen=True, eq=False)
class GroupTarget:
    """What a classifier learns in order to estimate a protected column."""

    class_of_level: Ints  # -1 for the small groups, which share a last class and are not steered.
    group: Ints
    target: Ints
    classes: int

    @classmethod
    def of(cls, attribute: Attribute, outcome: Ints, rows: Ints, outcomes: int, fewest_rows: int) -> Self:
        """With 2 `outcomes` the target is group and outcome together. `rows` are the training rows."""
        table = largest_classes(attribute.codes[rows], len(attribute.levels), MOST_ESTIMATED_GROUPS, fewest_rows)
        group = np.where(table < 0, table.max() + 1, table)[attribute.codes]
        size = max(int(group.max()) + 1, 2)
        return cls(table, group, group + size * (outcomes - 1) * outcome.astype(np.intp), size * outcomes)


def largest_classes(codes: Ints, levels: int, most: int, fewest_rows: int) -> Ints:
    """A class for each of the `most` largest levels that have enough rows, and -1 for the others."""
    size = np.bincount(codes, minlength=levels)
    largest = np.argsort(-size, kind="stable")[:most]
    kept = np.sort(largest[size[largest] >= fewest_rows])
    classes = np.full(levels, -1)
    classes[kept] = np.arange(len(kept))
    return classes
