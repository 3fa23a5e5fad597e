"""Sliding windows over a table with one line per person and day."""

from dataclasses import dataclass

import polars as pl

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.dates import DAY, Times, read_times
from evenhand.data.sequences.cells import Tabular, as_table, is_filled, matching_ids, require_filled, take
from evenhand.data.sequences.readings import Measurements, Readings, check_readings, check_window
from evenhand.data.tables import Column, Table


@dataclass(frozen=True)
class DailyLayout:
    """Each row's window is the `steps` calendar days before its own. `day` holds dates or the numbers of days."""

    id: str
    day: str
    variables: tuple[str, ...]
    steps: int = 7
    dates: str | None = None

    def __post_init__(self) -> None:
        check_window(self.steps, self.dates)
        object.__setattr__(self, "variables", tuple(self.variables))
        if not self.variables:
            raise EvenhandError("Name at least one column that is measured each day.")

    def read(self, rows: Tabular, measurements: Tabular) -> Readings:
        """The values in each row's window; a day without a line is an empty step. The two tables may be the same."""
        rows, measurements = as_table(rows), as_table(measurements)
        check_readings(len(rows) * self.steps * len(self.variables))
        row_ids, line_ids = matching_ids(rows.column(self.id), measurements.column(self.id))
        row_days, line_days = self._days(rows), self._days(measurements)
        if (row_days.kind == "elapsed times") != (line_days.kind == "elapsed times"):
            raise EvenhandError(f"Column {quoted(self.day)} holds dates in one table and numbers in the other.")
        lines = pl.DataFrame({"id": line_ids, "day": line_days.written // DAY})
        if (repeated := ~lines.to_struct().is_first_distinct()).any():
            raise measurements.column(self.day).fault(
                repeated.arg_true()[0],
                "a day that this person already has. Keep one line per person and day, or give the table as events.",
            )
        inside = (
            pl.DataFrame({"id": row_ids, "day": row_days.written // DAY})
            .with_row_index("row")
            .join(pl.DataFrame({"step": pl.int_range(self.steps, dtype=pl.Int32, eager=True)}), how="cross")
            .with_columns(day=pl.col("day") - self.steps + pl.col("step"))
            .join(lines.with_row_index("source"), on=["id", "day"], maintain_order="left")
            .select("row", "step", "source", time=pl.col("step").cast(pl.Int64) * DAY)
        )
        return Readings(self, len(rows), {name: _placed(inside, measurements.column(name)) for name in self.variables})

    def _days(self, table: Table) -> Times:
        require_filled(table.column(self.id))
        require_filled(table.column(self.day))
        return read_times(table.column(self.day), "days", self.dates)


def _placed(inside: pl.DataFrame, values: Column) -> Measurements:
    filled = inside.filter(is_filled(values.cells).gather(inside["source"]))
    return Measurements(filled.drop("source"), take(values, filled["source"]))
