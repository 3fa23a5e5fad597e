"""`predict`: a saved model's decisions on new rows, a batch at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.predict import PredictOptions
from evenhand.data.header import name_key
from evenhand.data.labels import labels
from evenhand.data.reading import read_parts
from evenhand.data.sequences.readings import check_events, read_measurements
from evenhand.data.tables import Table
from evenhand.metrics.ranking import Ranking
from evenhand.policy.rules import capacity_threshold
from evenhand.store.model import Decided, Model
from evenhand.store.scorers import Batch

SCORE, DECISION = "score", "decision"


@dataclass(frozen=True)
class Account:
    """What became of some rows. The accounts of batches add up."""

    rows: int = 0
    selected: int = 0
    undecided: int = 0  # For lack of a score.
    excluded: int = 0  # Of a kind that the model's --exclude left out.
    unmeasured: int = 0  # With nothing in their window of time series.
    unseen: Mapping[str, int] = field(default_factory=dict)

    def __add__(self, other: Self) -> Self:
        names = ("rows", "selected", "undecided", "excluded", "unmeasured")
        counts = {name: getattr(self, name) + getattr(other, name) for name in names}
        return type(self)(**counts, unseen=dict(Counter(self.unseen) + Counter(other.unseen)))


@dataclass(frozen=True, eq=False)
class ScoredBatch:
    """A batch before it is cut."""

    kept: pl.DataFrame
    decided: Decided
    excluded: int

    def cut(self, classes: tuple[str, ...], at: float = 0.0) -> tuple[pl.DataFrame, Account]:
        score, margin = self.decided.score, self.decided.margin
        selected, undecided = margin >= at, np.isnan(score)
        decision = pl.Series(DECISION, [*classes, None]).gather(np.where(undecided, 2, selected))
        also = (pl.Series(f"{SCORE}_{name}", values) for name, values in self.decided.also.items())
        frame = pl.DataFrame([*self.kept, pl.Series(SCORE, score, nan_to_null=True), decision]).with_columns(also)
        counts = len(score), int(selected.sum()), int(undecided.sum()), self.excluded, self.decided.unmeasured
        return frame, Account(*counts, self.decided.unseen)


def predict_batches(
    model: Model, data: Any, options: PredictOptions, events: Any = None
) -> Iterator[tuple[pl.DataFrame, Account]]:
    """One output row for each input row, in order. Under a capacity every batch is scored before the first is cut."""
    for name in options.keep:
        if name_key(name) in (SCORE, DECISION):
            raise EvenhandError(f"--keep cannot copy {quoted(name)}: the output has its own column of that name.")
    layout = model.recipe.layout if model.recipe else None
    check_events(events, wanted=model.reads_events)
    measurements = read_measurements(layout, events, [data], options) if layout else None
    wanted = [*model.columns(options.score), *options.keep]
    tables = read_parts(data, wanted, options, every_column=bool(model.about.exclude) or not wanted)
    batches: Iterable[ScoredBatch] = (_scored(model, table, measurements, options) for table in tables)
    at = 0.0
    if options.capacity is not None:
        batches = list(batches)
        at = _capacity_cut(np.concatenate([each.decided.margin for each in batches]), options.capacity)
    return (each.cut(model.about.classes, at) for each in batches)


def _scored(model: Model, table: Table, measurements: Table | None, options: PredictOptions) -> ScoredBatch:
    kept = pl.DataFrame([table.frame[name] for name in dict.fromkeys(map(table.column_name, options.keep))])
    decided = model.decide(Batch(table, options.score, measurements, options.dates))
    return ScoredBatch(kept, decided, int(_excluded(model, table).sum()))


def _excluded(model: Model, table: Table) -> Bools:
    rows, held = np.zeros(len(table), dtype=bool), {name_key(name) for name in table.frame.columns}
    for name, values in model.about.exclude.items():
        if name_key(name) in held:
            found = labels(replace(table.column(name), missing=model.about.missing))
            rows |= found.is_any_of(values)
    return rows


def _capacity_cut(margin: Floats, capacity: float) -> float:
    """A group of which the rule selects nobody stays so."""
    margin = margin[~np.isnan(margin)]
    if not len(margin):
        return 0.0
    ranking, _ = Ranking.of_rows(margin, np.zeros(len(margin), dtype=bool))
    return max(capacity_threshold(ranking, capacity), float(np.finfo(float).min))
