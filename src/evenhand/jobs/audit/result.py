"""What an audit found."""

from dataclasses import dataclass

from evenhand.core.options.audit import AuditOptions
from evenhand.data.rows import Rows
from evenhand.decide.threshold_sheet import ThresholdSheet
from evenhand.jobs.audit.compare import SecondScore
from evenhand.jobs.audit.rule import AppliedRule
from evenhand.measure.curves import Curves
from evenhand.measure.explanations import Why
from evenhand.measure.histogram import BinningError
from evenhand.measure.metrics import Setting
from evenhand.measure.results import Evaluation, Verdict
from evenhand.measure.verdicts import Criteria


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
