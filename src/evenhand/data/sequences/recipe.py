"""What is learnt from the training rows to build sequences: each variable's scaling or levels. A model saves it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Floats, Ints
from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.data.labels import label_key, labels
from evenhand.data.numbers import numbers, try_ranges
from evenhand.data.sequences.readings import (
    NO_MEASUREMENTS,
    DailyLayout,
    EventLayout,
    Layout,
    Measurements,
    Readings,
    TimeFormat,
    nothing_measured,
)
from evenhand.data.tables import Column

MOST_LEVELS = 100
UNKNOWN_LEVEL = -1
ENOUGH_READINGS = 20
# The share at each end that is pulled in before scaling, so that a few mistyped values do not set the scale.
TAIL = 0.001
LAYOUTS: Mapping[str, type[Layout]] = {"events": EventLayout, "daily": DailyLayout}
# A variable that this share of training rows had cannot be absent from this many new rows by chance.
ROUTINE_SHARE = 0.9
ENOUGH_ROWS = 20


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
        if (values := measurements.decoded) is None:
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
        held = labels(column, most=10 * MOST_LEVELS)
        codes = np.array([np.nan if level is None else self._code(level) for level in held.levels], float)[held.codes]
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
    least, greatest, unreadable = try_ranges(column)
    return column.cells.dtype == pl.Boolean or bool(unreadable.sum() > (least == greatest).sum())


@dataclass(frozen=True)
class Recipe:
    """How tables become inputs. For new data, start from `recipe.layout.read(rows, measurements)`."""

    layout: Layout
    variables: tuple[Variable, ...]
    left_out: tuple[str, ...] = ()  # The other variables that the training rows had.

    @property
    def columns(self) -> tuple[str, ...]:
        values = (name for variable in self.variables for name in variable.columns)
        return (*values, *(f"{variable.name} measured" for variable in self.variables))

    @property
    def variable_of_column(self) -> tuple[int, ...]:
        values = (index for index, variable in enumerate(self.variables) for _ in variable.columns)
        return (*values, *range(len(self.variables)))

    def decode(self, readings: Readings) -> Iterator[tuple[Variable, pl.DataFrame]]:
        """Each variable with its readings as numbers or codes, in order of row and time. Others are ignored."""
        if readings.layout.steps != self.layout.steps:
            raise EvenhandError(f"The recipe is for {self.layout.steps} steps. Read the tables with its own layout.")
        measured = readings.by_key()
        known = {label_key(name) for name in (*(variable.name for variable in self.variables), *self.left_out)}
        # Beside a name that is new, even one row's lack of a routine variable looks like a renaming.
        suspect = readings.rows >= ENOUGH_ROWS or not known.issuperset(measured)
        for variable in self.variables:
            decoded = variable.decode(own := measured.get(label_key(variable.name), NO_MEASUREMENTS))
            if decoded.is_empty() and variable.share >= ROUTINE_SHARE and suspect and own.decoded is None:
                raise EvenhandError(
                    f"No row has the variable {quoted(variable.name)}, which {variable.share:.0%} of the training "
                    f"rows had. Add it, or restore its name; the variables found are {listing(readings.variables)}."
                )
            yield variable, decoded

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        kind = next(name for name, layout in LAYOUTS.items() if isinstance(self.layout, layout))
        return {"kind": kind, **asdict(self)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Recipe":
        try:
            learnt = saved["layout"].get("learnt")
            layout = LAYOUTS[saved["kind"]](**saved["layout"] | {"learnt": TimeFormat(*learnt) if learnt else None})
            return cls(layout, tuple(Variable(**variable) for variable in saved["variables"]), tuple(saved["left_out"]))
        except (KeyError, TypeError) as error:
            raise EvenhandError(f"The saved recipe for sequences is damaged ({error}). Fit the model again.") from error


def fit_recipe(
    readings: Readings,
    training: Bools | Ints,
    declared: Sequence[Variable] = (),
    drop: Collection[str] = (),
    coded: Collection[str] = (),
) -> Recipe:
    """Learns the variables, levels, normal values and scaling from the `training` rows: a mask, or positions.

    `declared` variables come first, in order, and keep any levels and normal value that they state. The others follow
    by name. `drop` names variables that must not be inputs, such as a protected one, and `coded` those whose
    numbers stand for levels.
    """
    if not readings.measured().any():
        raise nothing_measured()
    chosen = np.zeros(readings.rows, dtype=bool)
    chosen[training] = True
    measured = readings.by_key()
    for name in (*drop, *coded):
        if label_key(name) not in measured:
            raise EvenhandError(
                f"There is no variable {quoted(name)} in any window.{suggestion(name, readings.variables)}"
            )
    stated = {label_key(variable.name): variable for variable in declared}
    others = {key: Variable(name) for name in readings.variables if (key := label_key(name)) not in stated}
    fitted = []
    for key, variable in (*stated.items(), *sorted(others.items())):
        if key not in map(label_key, drop):
            measurements = measured.get(key, NO_MEASUREMENTS).of_rows(chosen)
            fitted.append(fit_variable(variable, measurements, int(chosen.sum()), key in map(label_key, coded)))
    if not any(variable.share for variable in fitted):
        raise EvenhandError("No training row has a measurement in its window. Check the ids and the times.")
    kept = tuple(variable for variable in fitted if variable.share or label_key(variable.name) in stated)
    unused = measured.keys() - {label_key(variable.name) for variable in kept}
    left_out = sorted(key for key in unused if not measured[key].of_rows(chosen).places.is_empty())
    return Recipe(readings.layout, kept, tuple(left_out))
