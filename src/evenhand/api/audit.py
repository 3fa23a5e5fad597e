"""`evenhand.audit`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evenhand.api import explained, tables
from evenhand.api.keywords import Out, Plan, parse_options, takes
from evenhand.api.result import Result
from evenhand.core.options.audit import AuditOptions
from evenhand.inference.results import Verdict
from evenhand.jobs.audit.result import AuditResult
from evenhand.jobs.audit.run import run_audit
from evenhand.report.audit.record import audit_record
from evenhand.report.audit.screen import audit_screen, check_screen
from evenhand.report.audit.sheets import audit_sheets
from evenhand.report.blocks import Block, Document, Sheet


class Audit(Result):
    """What an audit found. Its tables and `to_dict` are exact; the report and the workbook are made for sharing."""

    def __init__(self, found: AuditResult, inputs: Sequence[Any] = ()) -> None:
        super().__init__(found.options, inputs)
        self._found = found

    @property
    def verdict(self) -> Verdict:
        """`gap` if any comparison is one, `ok` if all are, and otherwise `unclear`."""
        return self._found.verdict

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._found.warnings

    @property
    def groups(self) -> pl.DataFrame:
        """Each metric in each group, with its 95% interval."""
        return tables.group_frame(self._found.exact.evaluation)

    @property
    def comparisons(self) -> pl.DataFrame:
        """Each group's difference from, and ratio to, its reference group."""
        return tables.comparison_frame(self._found.exact.evaluation)

    @property
    def spread(self) -> pl.DataFrame:
        """Each metric's range and variance over a protected column's groups."""
        return tables.spread_frame(self._found.exact.evaluation)

    @property
    def thresholds(self) -> pl.DataFrame:
        """The candidates for each protected column's fairness threshold."""
        return tables.threshold_frame(self._found.exact.thresholds)

    @property
    def why(self) -> pl.DataFrame:
        """Each gap's parts: outcome rates, miscalibration, ranking and threshold."""
        return explained.why_frame(self._found.why.exact)

    @property
    def compared(self) -> pl.DataFrame:
        """Each group's figures beside those of the score in `compare`."""
        return explained.second_score_frame(self._found.second_score)

    def to_dict(self) -> dict[str, Any]:
        return audit_record(self._found)

    def screen(self) -> list[Block]:
        return audit_screen(self._found)

    def check(self) -> list[Block]:
        """What `--check` prints: the verdict, and the groups that it does not cover."""
        return check_screen(self._found)

    def _document(self) -> Document:
        from evenhand.report.audit.document import audit_document

        return audit_document(self._found)

    def _sheets(self) -> list[Sheet]:
        return audit_sheets(self._found)


@takes(AuditOptions)
def audit(data: Any, *, out: Out = None, plan: Plan = None, **options: Any) -> Audit:
    """Compares how a model's predictions, or the outcomes alone, differ between groups.

    data: A path; a pandas, polars or Arrow frame; or a dict of arrays.
    out: A folder to save the result in.
    plan: A saved `plan.toml`, whose options apply unless they are given here.
    """
    Audit._check_out(out, [data])
    return Audit(run_audit(data, parse_options(AuditOptions, options, plan)), [data]).saved_to(out)
