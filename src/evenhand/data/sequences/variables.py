"""One measured variable: a number to scale, or a set of levels."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.data.labels import label_key, labels
from evenhand.data.numbers import numbers, try_numbers
from evenhand.data.sequences.readings import Measurements
from evenhand.data.tables import Column

MOST_LEVELS = 100
UNKNOWN_LEVEL = -1
ENOUGH_READINGS = 20
# The share at each end that is pulled in before scaling, so that a few mistyped values do not set the scale.
TAIL = 0.001


@dataclass(frozen=True)
class Variable:
    """A variable with `levels` is one-hot. `normal` stands in before the first measurement.

    `mean` and `scale` standardise a number, and `share` is the share of training rows that had the variable.
    """

    name: str
    levels: tuple[str, ...] = ()
    normal: float | str | None = None
    mean: float = 0.0
    scale: float = 1.0
    share: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", tuple(self.levels))
        fits = self._code(str(self.normal)) != UNKNOWN_LEVEL if self.levels else not isinstance(self.normal, str)
        if self.normal is not None and not fits:
            expected = f"one of its levels, {listing(self.levels)}" if self.levels else "a number"
            raise EvenhandError(f"The normal value of {quoted(self.name)} must be {expected}.")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={level}" for level in self.levels) or (self.name,)

    @property
    def encoded_normal(self) -> float:
        return self._code(str(self.normal)) if self.levels else float(self.normal or 0)

    def decode(self, measurements: Measurements) -> pl.DataFrame:
        """The places with their `value`, a number or a level's index, in order of row, time and then value."""
        values = self._codes(measurements.values) if self.levels else numbers(measurements.values)
        decoded = measurements.places.with_columns(value=values).filter(pl.col("value").is_not_nan())
        return decoded.sort("row", "time", self._tie_break())

    def _tie_break(self) -> pl.Expr:
        """Of several values at one time, the one that sorts last is the latest, whatever the order of the file."""
        if not self.levels:
            return pl.col("value")
        rank = {float(self.levels.index(level)): place for place, level in enumerate(sorted(self.levels))}
        return pl.col("value").replace_strict(rank, default=UNKNOWN_LEVEL)

    def _code(self, level: str) -> int:
        keys = [label_key(known) for known in self.levels]
        return keys.index(key) if (key := label_key(level)) in keys else UNKNOWN_LEVEL

    def _codes(self, column: Column) -> Floats:
        found = labels(column, most=10 * MOST_LEVELS)
        codes = np.array([np.nan if level is None else self._code(level) for level in found.levels], float)[found.codes]
        unknown = codes == UNKNOWN_LEVEL
        # A rare level may be absent from the training rows. Where most are new, the variable has been recoded.
        if unknown.sum() > max(ENOUGH_READINGS, len(codes) / 2):
            raise column.fault(
                int(unknown.argmax()), f"and mostly other unknown levels. Spell them as {listing(self.levels)}."
            )
        return codes


def fit_variable(declared: Variable, training: Measurements, rows: int, coded: bool) -> Variable:
    """Fills in what was not declared: the levels, the median or commonest level as normal, and the scaling."""
    variable = declared
    if not declared.levels and declared.normal is None and (coded or _is_text(training.values)):
        variable = replace(declared, levels=labels(training.values, most=MOST_LEVELS).recorded)
    decoded = variable.decode(training)
    values = decoded["value"].to_numpy()
    if not len(values):
        return variable if variable.levels else replace(variable, mean=variable.encoded_normal)
    variable = replace(variable, share=decoded["row"].n_unique() / rows)
    if variable.levels:
        counts = np.bincount(values[values != UNKNOWN_LEVEL].astype(int), minlength=1)
        return variable if variable.normal is not None else replace(variable, normal=variable.levels[counts.argmax()])
    low, median, high = np.quantile(values, [TAIL, 0.5, 1 - TAIL], method="nearest")
    core = values.clip(low, high) if low < high else values
    return replace(
        variable,
        normal=float(median) if variable.normal is None else variable.normal,
        mean=float(core.mean()),
        scale=float(core.std()) if np.ptp(core) else 1.0,
    )


def _is_text(column: Column) -> bool:
    """Mostly words. A few words among numbers are errors, which reading them as numbers will name."""
    values, unreadable = try_numbers(column)
    return column.cells.dtype == pl.Boolean or bool(unreadable.sum() > np.isfinite(values).sum())
