"""Which of a raw table's columns can be a model's inputs, and whether each holds numbers or levels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.training import TrainingOptions
from evenhand.data.bands import ranges
from evenhand.data.groups import FEWEST_ROWS_TO_SEE_AN_ID, ID_NAME, MOST_NUMBERS_AS_GROUPS
from evenhand.data.tables import Column, Table
from evenhand.learn.features import Feature, Features

# Among many numbers, this many distinct words are notes such as "refused"; more, and the column holds codes.
_MOST_WORDS_AMONG_NUMBERS = 3
CONSTANT, ID_LIKE, NESTED = "constant", "like an id", "neither text nor numbers"


@dataclass(frozen=True)
class UnusedColumn:
    name: str
    reason: str


@dataclass(frozen=True)
class FeatureChoice:
    """Names are the table's own, which `Table.column_name` gives for a name as typed."""

    every: Features  # With the protected columns.
    inputs: Features  # Without them, except those that --features names.
    unused: tuple[UnusedColumn, ...]
    notes: tuple[str, ...]


def choose_features(table: Table, options: TrainingOptions, never: Iterable[str] = ()) -> FeatureChoice:
    """The outcome, weight and cluster are never features; nor are the columns in `never`, such as a score."""
    named = [table.column_name(name) for name in options.features]
    protected = [table.column_name(name) for name in options.protected]
    barred = _barred(table, options, named, never)
    offered = {*(named or table.frame.columns), *protected} - barred
    features, unused, notes = [], [], []
    for cells in table.frame:
        if cells.name not in offered:
            continue
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
            unused.append(UnusedColumn(cells.name, NESTED))
            continue
        feature = _read(table.column(cells.name))
        if reason := _why_unusable(feature, trusted=cells.name in (*named, *protected)):
            unused.append(UnusedColumn(cells.name, reason))
            continue
        features.append(feature)
        if words := feature.missing[len(table.missing) :]:
            notes.append(f"{quoted(cells.name)} holds numbers, so {listing(words)} counted as missing.")
    for reason in dict.fromkeys(column.reason for column in unused):
        notes.append(f"Left out as {reason}: {listing((each.name for each in unused if each.reason == reason), 30)}.")
    if not features:
        raise EvenhandError(" ".join(["No column is left for a model to learn from.", *notes]))
    every = Features(tuple(features), len(table))
    return FeatureChoice(every, every.without(set(protected) - set(named)), tuple(unused), tuple(notes))


def _barred(table: Table, options: TrainingOptions, named: list[str], never: Iterable[str]) -> set[str]:
    roles = [("--outcome", options.outcome), ("--weight", options.weight), ("--cluster", options.cluster)]
    flags = {table.column_name(name): flag for flag, name in [*roles, *(("--drop", n) for n in options.drop)] if name}
    for name in named:
        if name in flags:
            raise EvenhandError(f"Column {quoted(name)} is given as both {flags[name]} and --features.")
    return {*flags, *({table.column_name(name) for name in never} - set(named))}


def _read(column: Column) -> Feature:
    cells = column.cells
    if cells.dtype.is_temporal():
        return Feature.of_text(column)
    if not cells.dtype.is_numeric() and cells.unique().cast(pl.String).str.contains(r"^\s*0\d").any():
        return Feature.of_text(column)  # Codes, such as postcodes.
    found = ranges(column)
    values = np.unique(found.nearest[~np.isnan(found.least)])
    if ID_NAME.search(column.name) and (values % 1 == 0).all():
        return Feature.of_text(column)  # The order of codes such as `ward_id` means nothing.
    words = cells.filter(found.unreadable).cast(pl.String).str.strip_chars().unique().sort()
    if len(words) > (_MOST_WORDS_AMONG_NUMBERS if len(values) > MOST_NUMBERS_AS_GROUPS else 0):
        return Feature.of_text(column)
    return Feature.of_numbers(replace(column, missing=(*column.missing, *words)))


def _why_unusable(feature: Feature, trusted: bool) -> str | None:
    """A column that the user named is trusted not to be an id."""
    distinct = len(np.unique(feature.values))
    if distinct < 2:
        return CONSTANT
    return ID_LIKE if not trusted and _is_id_like(feature, distinct) else None


def _is_id_like(feature: Feature, distinct: int) -> bool:
    values = feature.values
    if feature.levels is not None:
        share = 1 / 20 if ID_NAME.search(feature.name) else 1 / 2
        return distinct == len(values) or distinct > max(FEWEST_ROWS_TO_SEE_AN_ID, share * len(values))
    if len(values) <= FEWEST_ROWS_TO_SEE_AN_ID or not (values % 1 == 0).all():
        return False
    # Row numbers count up, though they start again where a test file begins, and skip where rows were left out.
    counts_up = np.mean(np.diff(values) > 0) > 0.98 and distinct >= len(values) / 2
    return bool(counts_up or (distinct == len(values) and np.ptp(values) < 2 * distinct))
