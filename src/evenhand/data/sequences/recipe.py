"""Everything that is learnt from the training rows in order to build sequences, saved with the model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Ints
from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.data.labels import label_key
from evenhand.data.sequences.daily import DailyLayout
from evenhand.data.sequences.events import EventLayout
from evenhand.data.sequences.readings import NO_MEASUREMENTS, Readings
from evenhand.data.sequences.variables import Variable, fit_variable

Layout = EventLayout | DailyLayout
LAYOUTS: Mapping[str, type[Layout]] = {"events": EventLayout, "daily": DailyLayout}
# A variable that this share of training rows had cannot be absent from this many new rows by chance.
ROUTINE_SHARE = 0.9
ENOUGH_ROWS = 20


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
        found = readings.by_key()
        known = {label_key(name) for name in (*(each.name for each in self.variables), *self.left_out)}
        # Beside a name that is new, even one row's lack of a routine variable looks like a renaming.
        suspect = readings.rows >= ENOUGH_ROWS or not known.issuperset(found)
        for variable in self.variables:
            decoded = variable.decode(found.get(label_key(variable.name), NO_MEASUREMENTS))
            if decoded.is_empty() and variable.share >= ROUTINE_SHARE and suspect:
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
            layout = LAYOUTS[saved["kind"]](**saved["layout"])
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
    chosen = np.zeros(readings.rows, dtype=bool)
    chosen[training] = True
    found = readings.by_key()
    for name in (*drop, *coded):
        if label_key(name) not in found:
            raise EvenhandError(
                f"There is no variable {quoted(name)} in any window.{suggestion(name, readings.variables)}"
            )
    stated = {label_key(variable.name): variable for variable in declared}
    others = {key: Variable(name) for name in readings.variables if (key := label_key(name)) not in stated}
    fitted = []
    for key, variable in (*stated.items(), *sorted(others.items())):
        if key not in map(label_key, drop):
            measurements = found.get(key, NO_MEASUREMENTS).of_rows(chosen)
            fitted.append(fit_variable(variable, measurements, int(chosen.sum()), key in map(label_key, coded)))
    if not any(variable.share for variable in fitted):
        raise EvenhandError("No training row has a measurement in its window. Check the ids and the times.")
    kept = tuple(variable for variable in fitted if variable.share or label_key(variable.name) in stated)
    unused = found.keys() - {label_key(variable.name) for variable in kept}
    left_out = sorted(key for key in unused if not found[key].of_rows(chosen).places.is_empty())
    return Recipe(readings.layout, kept, tuple(left_out))
