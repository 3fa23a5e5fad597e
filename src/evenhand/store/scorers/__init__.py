"""The kinds of scorer that a saved model can hold. To add one, add a module with a function `from_files`."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, Protocol

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.sequences import Sequences
from evenhand.data.tables import Table


@dataclass(frozen=True)
class Batch:
    """Rows to decide on. A row's result never depends on the other rows of its batch."""

    table: Table
    score: str | None = None  # The column of scores that the user named.
    measurements: Table | None = None  # For a model of time series: the events, or the daily lines.
    dates: str | None = None  # The order of day and month in these tables, where it is not the model's own.
    sequences: Callable[[], Sequences] | None = None  # The model builds them from those.


@dataclass(frozen=True, eq=False)
class Chances:
    values: Floats  # [row, class]. A score is the last column, and NaN where there is none.
    unseen: Mapping[str, int] = field(default_factory=dict)  # By column, the rows with a level that is new to it.
    also: Mapping[str, Floats] = field(default_factory=dict)  # The scores of further outcomes, by name.


class SavedScorer(NamedTuple):
    kind: str  # The name of its module here.
    files: Mapping[str, bytes]


class Scorer(Protocol):
    """Turns raw rows into an outcome's score, or into an estimate of a protected column."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def read(self, batch: Batch) -> Chances: ...

    def saved(self) -> SavedScorer:
        """No file may hold code."""


def load_scorer(saved: SavedScorer) -> Scorer:
    if saved.kind not in {module.name for module in pkgutil.iter_modules(__path__)}:
        raise EvenhandError(f"The model is of a kind that this version lacks, {quoted(saved.kind)}. Upgrade evenhand.")
    return import_module(f"{__name__}.{saved.kind}").from_files(saved.files)
