"""`evenhand.scan`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evenhand.api.keywords import Out, Plan, parse_options, takes
from evenhand.api.result import Result
from evenhand.api.tables import tidy_frame
from evenhand.core.options.scan import ScanOptions
from evenhand.jobs.scan.result import LISTED, ScanResult
from evenhand.jobs.scan.run import run_scan
from evenhand.metrics.grouping import group_name
from evenhand.report.blocks import Block, Document, Sheet
from evenhand.report.progress import progress_bar
from evenhand.report.scan.record import scan_record
from evenhand.report.scan.screen import scan_screen
from evenhand.report.scan.wording import label


class Scan(Result):
    """What a scan found. Its tables and `to_dict` are exact; the report and the workbook are made for sharing."""

    def __init__(self, found: ScanResult, inputs: Sequence[Any] = ()) -> None:
        super().__init__(found.options, inputs)
        self._found = found

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._found.warnings

    @property
    def unknown_protected(self) -> pl.DataFrame:
        """Each column, and whether the score is miscalibrated across its categories."""
        rows = ((each.column, each.p_value, each.flagged) for each in self._found.exact.columns)
        return tidy_frame(rows, "column", "p_value", flagged=pl.Boolean)

    @property
    def categories(self) -> pl.DataFrame:
        """Each metric in each category of each column, with its 95% interval."""
        rows = (
            (column.column, label(each), name, *interval, each.expected_rate, each.n)
            for column in self._found.exact.columns
            for each in column.categories
            for name, interval in each.metrics.items()
        )
        return tidy_frame(rows, "column category metric", "value low high expected_rate", n=pl.Int64)

    @property
    def differences(self) -> pl.DataFrame:
        """For each of TPR, AUC, precision, recall and F1, the columns ranked by variance beyond noise."""
        rows = (
            (
                name,
                column.column,
                *(label(column.categories[end]) for end in (found.lowest, found.highest)),
                found.variance,
                found.variance_beyond_noise,
                found.differs,
            )
            for name in LISTED
            for column in self._found.exact.ranked(name)
            for found in [column.differences[name]]
        )
        return tidy_frame(rows, "metric column lowest highest", "variance variance_beyond_noise", differs=pl.Boolean)

    @property
    def why(self) -> pl.DataFrame:
        """The parts of each gap in TPR: outcome rates, miscalibration, ranking and threshold."""
        rows = (
            (gap.column, group_name((gap.value,)), name, *interval, name in gap.why.reasons)
            for gap in self._found.exact.gaps
            for name, interval in gap.why.parts.items()
        )
        return tidy_frame(rows, "column category part", "value low high", is_reason=pl.Boolean)

    @property
    def subgroups(self) -> pl.DataFrame:
        """The confirmed subgroups, with figures from the confirming half."""
        rows = (
            (c.value, s.fault, c.metric("base_rate"), c.expected_rate, c.metric("auc"), s.expected_auc, s.p_value, c.n)
            for s in self._found.exact.subgroups
            for c in [s.figures]
            if s.confirmed
        )
        return tidy_frame(rows, "rule fault", "base_rate expected_rate auc expected_auc p_value", n=pl.Int64)

    @property
    def proxies(self) -> pl.DataFrame:
        """How well the other columns predict each protected one, and the columns that carry that."""
        rows = ((each.protected, *each.auc, [c.column for c in each.carriers]) for each in self._found.proxies)
        return tidy_frame(rows, "protected", "auc low high", columns=pl.List(pl.String))

    def to_dict(self) -> dict[str, Any]:
        return scan_record(self._found)

    def screen(self) -> list[Block]:
        return scan_screen(self._found)

    def _document(self) -> Document:
        from evenhand.report.scan.document import scan_document

        return scan_document(self._found)

    def _sheets(self) -> list[Sheet]:
        from evenhand.report.scan.document import scan_sheets

        return scan_sheets(self._found)


@takes(ScanOptions)
def scan(data: Any, *, out: Out = None, plan: Plan = None, **options: Any) -> Scan:
    """Looks for badly served groups that nobody named, for proxies, and for faults in the data.

    data: A path; a pandas, polars or Arrow frame; or a dict of arrays.
    out: A folder to save the result in.
    plan: A saved `plan.toml`, whose options apply unless they are given here.
    """
    parsed = parse_options(ScanOptions, options, plan)
    Scan._check_out(out, [data])
    with progress_bar("Scanning") as progress:
        return Scan(run_scan(data, parsed, progress), [data]).saved_to(out)
