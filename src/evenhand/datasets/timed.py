"""What a loader of time series returns."""

from dataclasses import dataclass

import polars as pl

from evenhand.data.sequences import Layout, Readings, Variable


@dataclass(frozen=True)
class TimedData:
    """One row per prediction, the measurements behind them, how the two fit together, and what is known beforehand."""

    rows: pl.DataFrame
    measurements: pl.DataFrame
    layout: Layout
    variables: tuple[Variable, ...] = ()

    def readings(self) -> Readings:
        return self.layout.read(self.rows, self.measurements)
