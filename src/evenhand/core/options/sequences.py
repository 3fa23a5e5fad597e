"""The options that turn timed measurements into sequences."""

from collections.abc import Mapping
from dataclasses import dataclass

from evenhand.core.errors import EvenhandError
from evenhand.core.options import parsers
from evenhand.core.options.base import Options, flag_of, option

date_order = parsers.one_of("day-first", "month-first", "year-first")
_OF_EVENTS = ("time", "variable", "value", "step_hours", "window_start", "window_end", "time_unit")
_OF_BOTH = ("day", "steps", "dates", "normal", "drop_variables", "coded_variables")


@dataclass(frozen=True, kw_only=True)
class SequenceOptions(Options):
    id: str | None = option(parsers.text, "COL", "For time series: the column that ties measurements to their rows.")
    day: str | None = option(
        parsers.text, "COL", "For a table with one line per person and day: the date. Only earlier days are inputs."
    )
    time: str | None = option(parsers.text, "COL", "The events' column of dates or elapsed times; by default time.")
    variable: str | None = option(parsers.text, "COL", "The events' column of what was measured; by default variable.")
    value: str | None = option(parsers.text, "COL", "The events' column of results; by default value.")
    steps: int | None = option(parsers.whole(1), "N", "Steps in a window; by default 48 for events, and 7 for days.")
    step_hours: float | None = option(parsers.number, "X", "The length of a step of events; by default 1.")
    window_start: str | None = option(parsers.text, "COL", "When each row's window starts, such as at admission.")
    window_end: str | None = option(parsers.text, "COL", "When each row's window ends and its prediction is made.")
    time_unit: str | None = option(
        parsers.one_of("seconds", "minutes", "hours", "days"), "UNIT", "What bare numbers count, such as minutes."
    )
    dates: str | None = option(date_order, "ORDER", "How to read 03/04/24, such as day-first.")
    normal: Mapping[str, str] = option(
        parsers.value_by_column, "VAR=V", "The value before a first measurement; by default the median.", {}, "items"
    )
    drop_variables: tuple[str, ...] = option(
        parsers.names, "LIST", "Measured variables that the model must not use.", (), "commas"
    )
    coded_variables: tuple[str, ...] = option(
        parsers.names, "LIST", "Measured variables whose numbers stand for categories.", (), "commas"
    )

    def window_columns(self) -> tuple[str, ...]:
        """The columns of the rows that place their windows. They are never inputs."""
        return tuple(name for name in (self.id, self.day, self.window_start, self.window_end) if name)

    def check_sequences(self) -> None:
        given = [name for name in (*_OF_BOTH, *_OF_EVENTS) if getattr(self, name) not in (None, (), {})]
        if given and not self.id:
            raise EvenhandError(f"{flag_of(given[0])} is for time series. Name the column of ids with --id.")
        if self.day and (misplaced := [name for name in given if name in _OF_EVENTS]):
            raise EvenhandError(f"{flag_of(misplaced[0])} is for events, and --day for a daily table. Leave one out.")
        if self.window_start and self.window_end:
            raise EvenhandError("Give --window-start or --window-end, not both.")
