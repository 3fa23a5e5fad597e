"""From a user's options and files to a layout and its table of measurements."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from evenhand.core.errors import EvenhandError
from evenhand.core.options.cohort import FileOptions
from evenhand.core.options.sequences import SequenceOptions
from evenhand.data.reading import read_table
from evenhand.data.sequences.daily import DailyLayout
from evenhand.data.sequences.events import EventLayout
from evenhand.data.sequences.recipe import Layout
from evenhand.data.tables import Table


def layout_of(options: SequenceOptions, daily_variables: Sequence[str]) -> Layout:
    """What the user left unset keeps the layout's default."""
    given: dict[str, Any] = {"id": options.id, "steps": options.steps, "dates": options.dates}
    if options.day:
        return DailyLayout(day=options.day, variables=tuple(daily_variables), **_set(given))
    given |= {name: getattr(options, name) for name in ("time", "variable", "value", "step_hours", "time_unit")}
    return EventLayout(**_set(given | {"start": options.window_start, "end": options.window_end}))


def check_events(events: Any, wanted: bool) -> None:
    if wanted and events is None:
        raise EvenhandError(
            "The inputs are built from events. Give their table, of id, time, variable and value, with --events."
        )
    if events is not None and not wanted:
        raise EvenhandError("--events is for inputs that are built from events, which takes --id and no --day.")


def read_measurements(layout: Layout, events: Any, tables: Sequence[Any], options: FileOptions) -> Table:
    """The events; or for a daily layout every line of `tables`, those without an outcome too."""
    if isinstance(layout, EventLayout):
        # The sheet and the names of the columns are those of the other file.
        own = FileOptions(missing=options.missing, encoding=options.encoding)
        return read_table(events, (layout.id, layout.time, layout.variable, layout.value), own)
    wanted = (layout.id, layout.day, *layout.variables)
    parts = [read_table(each, wanted, options) for each in tables if each is not None]
    return Table.joined(
        [replace(part, frame=pl.DataFrame({name: part.column(name).cells for name in wanted})) for part in parts]
    )


def _set(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}
