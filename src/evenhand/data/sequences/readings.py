"""The measurements that fall in each row's window, before anything is learnt from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.data.dates import ORDERS
from evenhand.data.labels import label_key
from evenhand.data.sequences.cells import take
from evenhand.data.tables import Column

if TYPE_CHECKING:
    from evenhand.data.sequences.recipe import Layout

MOST_STEPS = 10_000
# Windows that overlap each hold their own copy of a measurement, at about 32 bytes.
MOST_READINGS = 250_000_000


@dataclass(frozen=True)
class Measurements:
    """One variable's cells, and the place of each: its `row`, its `step` and its `time` in the row's window."""

    places: pl.DataFrame
    values: Column

    def of_rows(self, chosen: Bools) -> "Measurements":
        keep = pl.Series(chosen[self.places["row"].to_numpy()])
        return Measurements(self.places.filter(keep), take(self.values, keep.arg_true()))


NO_MEASUREMENTS = Measurements(
    pl.DataFrame(schema={"row": pl.UInt32, "step": pl.Int32, "time": pl.Int64}),
    Column("", pl.Series(dtype=pl.Float64), np.empty(0, dtype=int)),
)


@dataclass(frozen=True)
class Readings:
    """The measurements of each variable, for a number of rows.

    Nothing from after a row's prediction time is in here, so nothing built from it can leak.
    """

    layout: "Layout"
    rows: int
    variables: Mapping[str, Measurements]

    def __post_init__(self) -> None:
        if all(measurements.places.is_empty() for measurements in self.variables.values()):
            raise EvenhandError(
                "No measurement falls in any row's window. Check that both tables use the same ids, "
                "and check the unit and the start of the times."
            )

    def by_key(self) -> dict[str, Measurements]:
        """The variables under what the spellings of their names have in common."""
        return {label_key(name): measurements for name, measurements in self.variables.items()}

    def measured(self) -> Bools:
        """Which rows have any measurement. The others get normal values throughout, and should be reported."""
        found = np.zeros(self.rows, dtype=bool)
        for measurements in self.variables.values():
            found[measurements.places["row"].to_numpy()] = True
        return found


def check_window(steps: int, dates: str | None) -> None:
    """The settings that both layouts have."""
    if not isinstance(steps, int) or not 1 <= steps <= MOST_STEPS:
        raise EvenhandError(f"The number of steps must be a whole number from 1 to {MOST_STEPS:,}, not {steps}.")
    if dates is not None and dates not in ORDERS:
        raise EvenhandError(f"Dates cannot be {quoted(dates)}. The orders are {listing(ORDERS)}.")


def check_readings(count: int) -> None:
    if count > MOST_READINGS:
        raise EvenhandError(
            f"The windows would hold over {MOST_READINGS:,} measurements in all, which is the limit. "
            "Use shorter windows, fewer rows or fewer variables."
        )
