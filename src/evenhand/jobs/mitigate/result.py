"""What a mitigation found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.core.options.mitigate import MitigateOptions
from evenhand.data.rows import Rows
from evenhand.inference.levelling import Levelling
from evenhand.inference.paired import GroupChange
from evenhand.inference.results import Evaluation, Interval
from evenhand.metrics.grouping import GroupKey
from evenhand.policy.choice import Basis
from evenhand.remedies.networks.findings import NetworkFindings
from evenhand.remedies.search import AttributeInference
from evenhand.store.model import Model

Status = Literal["confirmed", "estimate_only", "not_met"]
Figures = Mapping[str, Interval]


@dataclass(frozen=True)
class CandidateResult:
    id: str
    remedy: str
    learner: str
    attribute_use: str
    offered: bool  # Not so for the model with every column, nor for a rule that is of next to no use.
    on_front: bool
    holds: bool  # It meets the goals on the validation rows, with the confidence asked for.
    exact: bool | None
    validation: Figures
    test: Figures


@dataclass(frozen=True)
class RowsToConfirm:
    """The size of a new test set that would confirm the model four times in five."""

    rows: int
    if_no_gap: bool  # The estimates are beyond the goal, so this is what a model with no gap at all would need.


@dataclass(frozen=True)
class Verdict:
    status: Status
    is_met: bool  # By the test rows' estimates.
    refuted: bool
    collapsed: bool  # It selects a far smaller or larger share of the test rows than it did when it was chosen.
    rows_to_confirm: RowsToConfirm | None
    not_fitted: tuple[GroupKey, ...]  # Too few training rows or events for the search to aim at.
    not_judged: tuple[GroupKey, ...]  # Too few test rows.


@dataclass(frozen=True)
class Findings:
    """The exact figures, or those that are made for sharing."""

    rows: Rows
    training_rows: int
    test_rows: int
    candidates: tuple[CandidateResult, ...]
    start: Evaluation  # The unmitigated model, on its validation rows and the test rows together.
    before: Evaluation  # The same on the test rows.
    after: Evaluation  # The chosen model on the test rows.
    changes: tuple[GroupChange, ...]
    rounded: bool = False


@dataclass(frozen=True)
class MitigateResult:
    options: MitigateOptions
    source: str | None
    selection_is_favourable: bool
    clustered: bool
    # Positions among the candidates.
    chosen: int
    unmitigated: int
    before_confirming: int | None
    basis: Basis
    verdict: Verdict
    exact: Findings
    shared: Findings
    levelling: tuple[Levelling, ...]
    inferences: tuple[
        AttributeInference, ...
    ]  # For a chosen model that estimates the protected columns; else for reference.
    remedies: Mapping[str, str]  # Each one that was tried, and what it does.
    extras: Mapping[str, Any]  # A remedy's own findings.
    models: tuple[Model, ...]  # The chosen one, and then the rest of the front.
    saves_rule_only: bool  # The chosen model's learner is the user's own.
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def networks(self) -> list[NetworkFindings]:
        return [each for each in self.extras.values() if isinstance(each, NetworkFindings)]
