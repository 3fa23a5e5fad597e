"""Windows over a table of events: one line per id, time, variable and value."""

from dataclasses import dataclass, replace

import polars as pl

from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.data.dates import HOUR, SECOND, UNITS, Kind, latest_instants, read_times
from evenhand.data.header import name_key
from evenhand.data.labels import labels
from evenhand.data.sequences.cells import Tabular, as_table, is_filled, matching_ids, require_filled, take
from evenhand.data.sequences.readings import MOST_READINGS, Measurements, Readings, check_readings, check_window
from evenhand.data.tables import Column, Table

MOST_VARIABLES = 2_000
LONGEST_WINDOW_HOURS = 200 * 365 * 24


@dataclass(frozen=True)
class EventLayout:
    """The columns of the events, and a window of `steps` steps for each row. The prediction is made as it ends.

    `id` is in both tables. The rows' column `start` or `end` places the window. With neither, it starts at zero for
    elapsed times, and at the id's first event for dates. `time_unit` is what bare numbers count, and `dates` the order
    of day and month.
    """

    id: str
    time: str = "time"
    variable: str = "variable"
    value: str = "value"
    steps: int = 48
    step_hours: float = 1
    start: str | None = None
    end: str | None = None
    time_unit: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        check_window(self.steps, self.dates)
        if not SECOND / HOUR <= self.step_hours <= LONGEST_WINDOW_HOURS / self.steps:
            raise EvenhandError(f"A step of {self.step_hours} hours is under a second, or makes a window of centuries.")
        # Results that were taken for the names of variables would be listed in the report.
        if len(set(map(name_key, roles := (self.id, self.time, self.variable, self.value)))) < len(roles):
            raise EvenhandError(f"The id, time, variable and value must be four columns, not {listing(roles)}.")
        if self.start and self.end:
            raise EvenhandError("Give the column of the window's start or that of its end, not both.")
        if self.time_unit is not None and self.time_unit not in UNITS:
            raise EvenhandError(f"Times cannot be in {quoted(self.time_unit)}. The units are {listing(UNITS)}.")

    def read(self, rows: Tabular, measurements: Tabular) -> Readings:
        """The events in each row's window, ends included. One on the edge of two steps goes to the earlier."""
        rows, measurements = as_table(rows), as_table(measurements)
        ids, when, names, values = map(measurements.column, (self.id, self.time, self.variable, self.value))
        filled = is_filled(values.cells)
        for column in (ids, when):
            require_filled(column, filled)
        require_filled(rows.column(self.id))
        row_ids, event_ids = matching_ids(rows.column(self.id), ids)
        times = read_times(when, self.time_unit, self.dates)
        events = pl.DataFrame({"id": event_ids, "time": times.instant, "known": latest_instants(when, times)})
        events = events.with_row_index("source").filter(filled)
        inside = (
            events.lazy()
            .join(self._windows(rows, row_ids, events, times.kind).lazy(), on="id", maintain_order="left")
            .select("row", "source", time=pl.col("known") - pl.col("start"))
            .filter(pl.col("time").is_between(0, self.steps * self._step))
            .with_columns(step=((pl.col("time") - 1) // self._step).clip(lower_bound=0).cast(pl.Int32))
            .head(MOST_READINGS + 1)
            .collect(engine="streaming")  # An id with many rows multiplies its events before the filter.
        )
        check_readings(inside.height)
        return Readings(self, len(rows), _by_variable(inside, names, values))

    @property
    def _step(self) -> int:
        return round(self.step_hours * HOUR)

    def _windows(self, rows: Table, ids: pl.Series, events: pl.DataFrame, kind: Kind) -> pl.DataFrame:
        """Each row's `id` and the `start` of its window."""
        windows = ids.to_frame("id").with_row_index("row")
        if anchor := self.start or self.end:
            require_filled(rows.column(anchor))
            anchors = read_times(rows.column(anchor), self.time_unit, self.dates)
            if anchors.kind != kind:
                raise EvenhandError(
                    f"Column {quoted(anchor)} holds {anchors.kind}, but {quoted(self.time)} holds {kind}. "
                    "Write both the same way."
                )
            return windows.with_columns(start=anchors.instant - (0 if self.start else self.steps * self._step))
        if (repeated := ~ids.is_first_distinct()).any():
            raise rows.column(self.id).fault(
                repeated.arg_true()[0],
                "as in an earlier row, and the two would share one window. Keep one row per id, "
                "or name the column that says when each row's window starts or ends.",
            )
        if kind == "elapsed times":
            return windows.with_columns(start=pl.lit(0, pl.Int64))
        return windows.join(events.group_by("id").agg(start=pl.col("time").min()), on="id")


def _by_variable(inside: pl.DataFrame, names: Column, values: Column) -> dict[str, Measurements]:
    # "NA" may be sodium, so the user's spellings of a missing value do not apply to names.
    names = replace(take(names, inside["source"]), missing=())
    require_filled(names)
    variables = labels(names, most=MOST_VARIABLES)
    parts = inside.with_columns(variable=variables.codes).partition_by("variable", as_dict=True, include_key=False)
    return {
        name: Measurements(part.drop("source"), replace(take(values, part["source"]), name=f"{values.name} ({name})"))
        for code, name in enumerate(variables.recorded)
        for part in [parts[(code,)]]
    }
