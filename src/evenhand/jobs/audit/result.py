"""What an audit found."""

from dataclasses import dataclass

from evenhand.core.options.audit import AuditOptions
from evenhand.data.rows import Rows
from evenhand.inference.curves import Curves
from evenhand.inference.explanations import Why
from evenhand.inference.results import Evaluation, Verdict
from evenhand.inference.verdicts import Criteria
from evenhand.jobs.audit.compare import SecondScore
from evenhand.jobs.audit.rule import AppliedRule
from evenhand.metrics.definitions import Setting
from evenhand.metrics.histogram import BinningError
from evenhand.policy.threshold_sheet import ThresholdSheet


@dataclass(frozen=True)
class Figures:
    rows: Rows
    evaluation: Evaluation
    thresholds: tuple[ThresholdSheet, ...]


@dataclass(frozen=True)
class AuditResult:
    options: AuditOptions
    source: str | None  # The file's name, without its folder.
    setting: Setting
    criteria: Criteria
    rule: AppliedRule
    exact: Figures
    shared: Figures  # For the outputs that are made for sharing.
    curves: tuple[Curves, ...]  # As they may be shared.
    why: Why
    second_score: SecondScore | None
    warnings: tuple[str, ...]  # Signs that the inputs are not what the user thinks.
    notes: tuple[str, ...]
    binning: BinningError | None  # Where ranking metrics come from a histogram.

    @property
    def verdict(self) -> Verdict:
        """`ok` only where every comparison is, every column has one, and nothing casts doubt on the inputs."""
        judged = [each for each in self.exact.evaluation.comparisons if each.judgement]
        verdicts = {each.verdict for each in judged}
        if "gap" in verdicts:
            return "gap"
        compared = {each.attributes for each in judged}
        complete = all((name,) in compared for name in self.options.protected)
        return "ok" if verdicts == {"ok"} and complete and not self.warnings else "unclear"
