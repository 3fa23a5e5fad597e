"""`evenhand.audit`."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from evenhand.api.keywords import Out, Plan, parse_options, takes
from evenhand.api.result import Result
from evenhand.core.options.audit import AuditOptions
from evenhand.inference.results import Evaluation, Verdict
from evenhand.jobs.audit.run import AuditRun
from evenhand.report import tables
from evenhand.report.audit.record import audit_record
from evenhand.report.audit.second_score import second_score_table
from evenhand.report.audit.summary import audit_screen, check_screen
from evenhand.report.audit.view import AuditView
from evenhand.report.blocks import Block, Document, Sheet


class Audit(Result):
    """What an audit found. Its tables and `to_dict` are exact; the report and the workbook are made for sharing."""

    def __init__(self, run: AuditRun, inputs: Sequence[Any] = ()) -> None:
        super().__init__(run.exact.options, inputs)
        self._run, self._exact = run, run.exact

    @property
    def verdict(self) -> Verdict:
        """`gap` if there is a finding, `ok` if no pair of groups can be beyond the limits, and otherwise `unclear`."""
        return self._exact.verdict

    @property
    def is_only_too_small(self) -> bool:
        """Whether the verdict is `unclear` for no reason but the sample's size. `--allow-unclear` passes that."""
        return self._exact.is_only_too_small

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._exact.warnings

    @property
    def findings(self) -> pl.DataFrame:
        """Each gap once, by the group that bears it."""
        return tables.findings_table(self._exact.findings).frame()

    @property
    def verdicts(self) -> pl.DataFrame:
        """Each group's verdict on each question."""
        return self._by_rule(tables.verdicts_table)

    @property
    def groups(self) -> pl.DataFrame:
        """Each metric in each group, with its 95% interval."""
        return self._by_rule(tables.groups_table)

    @property
    def comparisons(self) -> pl.DataFrame:
        """Each group's difference from, and ratio to, its reference group."""
        return self._by_rule(tables.comparisons_table)

    @property
    def spread(self) -> pl.DataFrame:
        """Each metric's range and variance over a protected column's groups."""
        return self._by_rule(tables.spread_table)

    @property
    def impact_ratios(self) -> pl.DataFrame:
        """Each group's favourable rate over the highest."""
        return AuditView(self._exact).by_rule(lambda audit: tables.impact_table(audit.impact_ratios)).frame()

    @property
    def thresholds(self) -> pl.DataFrame:
        """The candidates for each protected column's fairness threshold."""
        return tables.thresholds_table(self._exact.thresholds()).frame()

    @property
    def why(self) -> pl.DataFrame:
        """Each finding's parts: outcome rates, miscalibration, ranking and threshold."""
        return tables.why_table(self._exact.why()).frame()

    @property
    def compared(self) -> pl.DataFrame:
        """Each group's figures beside those of the scores in `compare`."""
        return second_score_table(self._exact.second_scores).frame()

    def to_dict(self) -> dict[str, Any]:
        return audit_record(self._exact)

    def screen(self) -> list[Block]:
        return audit_screen(self._exact)

    def check(self, allow_unclear: bool = False) -> list[Block]:
        """What `--check` prints: the verdict, and what it does not cover."""
        return check_screen(self._exact, allow_unclear)

    def _by_rule(self, table: Callable[[Evaluation], tables.DataTable]) -> pl.DataFrame:
        return AuditView(self._exact).by_rule(lambda audit: table(audit.evaluation)).frame()

    def _document(self) -> Document:
        from evenhand.report.audit.document import audit_document

        return audit_document(self._run.shared)

    def _sheets(self) -> list[Sheet]:
        from evenhand.report.audit.document import audit_sheets

        return audit_sheets(self._run.shared)


@takes(AuditOptions)
def audit(data: Any, *, out: Out = None, plan: Plan = None, **options: Any) -> Audit:
    """Compares how a model's predictions, or the outcomes alone, differ between groups.

    data: A path; a pandas, polars or Arrow frame; or a dict of arrays.
    out: A folder to save the result in.
    plan: A saved `plan.toml`, whose options apply unless they are given here.
    """
    Audit._check_out(out, [data])
    return Audit(AuditRun(data, parse_options(AuditOptions, options, plan)), [data]).saved_to(out)
