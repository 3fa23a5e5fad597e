"""A candidate: scores, and a rule that cuts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.arrays import Floats, Ints
from evenhand.store.rules import Rule
from evenhand.store.scorers import Scorer


@dataclass(frozen=True, eq=False)
class Scores:
    """A scorer, with its chances on rows that it did not learn from: [row, class]. A score is the last column."""

    learner: str
    scorer: Scorer
    rows: Ints  # The validation rows: the training rows, or some of them.
    validation: Floats
    test: Floats  # Exactly what the scorer gives for the test rows. No remedy may look at them.

    @property
    def score(self) -> Floats:
        return self.validation[:, -1]


@dataclass(frozen=True, eq=False)
class Candidate:
    scores: Scores
    rule: Rule
    estimates: tuple[Scores, ...] = ()  # For a steered rule: one for each protected column, on the same rows.
    exact: bool | None = None  # Whether its search is known to have found the best rule; `None` without a search.
    for_reference: bool = False  # It is drawn, and never chosen.


@dataclass(frozen=True)
class Inference:
    """How well other columns give a protected one away."""

    protected: str
    accuracy: float
    largest_share: float  # The accuracy of always guessing the largest group.
    auc: float | None


@dataclass(frozen=True, eq=False)
class Proposal:
    candidates: Sequence[Candidate] = ()
    notes: Sequence[str] = ()
    inferences: Sequence[Inference] = ()
    # Given the chosen candidate, any findings of the remedy's own, which go into the JSON under its name.
    extra: Callable[[Candidate], Any] | None = None
