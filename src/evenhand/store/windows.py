"""What a model of time series does before its scorers see a batch: it cuts each row's window, and summarises it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from evenhand.core.errors import in_words, quoted
from evenhand.data.labels import label_key
from evenhand.data.sequences import DailyLayout, Readings, Recipe, to_sequences, to_summaries
from evenhand.data.sequences.summaries import summary_names
from evenhand.data.sequences.variables import UNKNOWN_LEVEL
from evenhand.store.scorers import Batch


def own_columns(recipe: Recipe, read: Sequence[str]) -> list[str]:
    """What the rows' table must hold, given the columns that the scorers read."""
    layout, derived = recipe.layout, {name for each in recipe.variables for name in summary_names(each)}
    placing = (layout.day, *layout.variables) if isinstance(layout, DailyLayout) else (layout.start, layout.end)
    return [name for name in (layout.id, *placing, *read) if name and name not in derived]


class Windowed(NamedTuple):
    batch: Batch  # With its summaries and sequences.
    unmeasured: int  # Rows with an empty window.
    unseen: Mapping[str, int]  # By variable, the rows with a level that training lacked.


def windowed(recipe: Recipe, batch: Batch, missing: tuple[str, ...]) -> Windowed:
    assert batch.measurements is not None
    measurements = replace(batch.measurements, missing=(*missing, *batch.measurements.missing))
    readings = replace(recipe.layout, dates=batch.dates or recipe.layout.dates).read(batch.table, measurements)
    table = replace(batch.table, frame=batch.table.frame.with_columns(to_summaries(readings, recipe)))
    sequences = cache(partial(to_sequences, readings, recipe))
    unmeasured = int((~readings.measured()).sum())
    return Windowed(replace(batch, table=table, sequences=sequences), unmeasured, _unseen(recipe, readings))


def _unseen(recipe: Recipe, readings: Readings) -> dict[str, int]:
    found = readings.by_key()
    counts = {
        each.name: each.decode(found[key]).filter(value=UNKNOWN_LEVEL)["row"].n_unique()
        for each in recipe.variables
        if each.levels and (key := label_key(each.name)) in found
    }
    return {name: count for name, count in counts.items() if count}


def describe(recipe: Recipe) -> str:
    layout, variables = recipe.layout, in_words(quoted(each.name) for each in recipe.variables)
    if isinstance(layout, DailyLayout):
        return f"Each row is scored from the {layout.steps} days before its own, in {variables}."
    return f"Events needed: {layout.steps} steps, each of {layout.step_hours:g} h, in {variables}."
