"""Which of a raw table's columns can be a model's inputs, and whether each holds numbers or levels."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options.training import TrainingOptions
from evenhand.data.ids import FEWEST_ROWS_TO_SEE_AN_ID, ID_NAME, holds_names, identifies_people
from evenhand.data.people import named_person
from evenhand.data.tables import Table, is_opaque
from evenhand.learn.features import Feature, Features
from evenhand.learn.kinds import holds_times, numbers_or_levels

CONSTANT, ID_LIKE, NESTED = "constant", "like an id", "neither text nor numbers"
# A model that leans on the calendar is lost on later rows, and a later date often gives the outcome away.
DATES = "dates or times"
_DIGITS_OF_AN_ID = 6
# Any other word among numbers may be a name or a remark about one person.
_HARMLESS_WORDS = re.compile(
    r"(not? )?(unknown|unk|known|missing|none|nil|refused|declined|pending|done|recorded|measured|available|applicable"
    r"|tested|stated|data|result|error|invalid|cancell?ed|ha?emoly[sz]ed|clotted|trace|negative|positive|high|low)"
    r"|\W*\w{0,2}\W*|#\w+[/0!?]*",
    re.IGNORECASE,
)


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
        if is_opaque(cells.dtype):
            unused.append(UnusedColumn(cells.name, NESTED))
            continue
        column, trusted = table.column(cells.name), cells.name in (*named, *protected)
        if (is_time := holds_times(column)) and not trusted:
            unused.append(UnusedColumn(cells.name, DATES))
            continue
        feature = Feature.of_times(column) if is_time else numbers_or_levels(column)
        if reason := _why_unusable(feature, trusted):
            unused.append(UnusedColumn(cells.name, reason))
            continue
        features.append(feature)
        if words := feature.missing[len(table.missing) :]:
            notes.append(f"{quoted(cells.name)} holds numbers, so {_shown(words)} counted as missing.")
    for reason in dict.fromkeys(column.reason for column in unused):
        notes.append(f"Left out as {reason}: {listing((each.name for each in unused if each.reason == reason), 30)}.")
    if not features:
        raise EvenhandError(" ".join(["No column is left for a model to learn from.", *notes]))
    every = Features(tuple(features), len(table))
    return FeatureChoice(every, every.without(set(protected) - set(named)), tuple(unused), tuple(notes))


def _shown(words: Sequence[str]) -> str:
    return listing(words) if all(map(_HARMLESS_WORDS.fullmatch, words)) else "its few cells of text"


def _barred(table: Table, options: TrainingOptions, named: list[str], never: Iterable[str]) -> set[str]:
    roles = [("--outcome", options.outcome), ("--weight", options.weight), ("--cluster", named_person(table, options))]
    flags = {table.column_name(name): flag for flag, name in [*roles, *(("--drop", n) for n in options.drop)] if name}
    for name in named:
        if holds_names(name, table.frame[name].n_unique()):
            raise EvenhandError(f"Column {quoted(name)} holds people's names. Take it out of --features.")
        if name in flags:
            raise EvenhandError(f"Column {quoted(name)} is given as both {flags[name]} and --features.")
    return {*flags, *({table.column_name(name) for name in never} - set(named))}


def _why_unusable(feature: Feature, trusted: bool) -> str | None:
    """A column that the user named is trusted not to be an id."""
    distinct = len(np.unique(feature.values))
    if distinct < 2:
        return CONSTANT
    return ID_LIKE if not trusted and _is_id_like(feature, distinct) else None


def _is_id_like(feature: Feature, distinct: int) -> bool:
    values = feature.values
    if identifies_people(feature.name, distinct):
        return True
    if feature.levels is not None:
        share = 1 / 20 if ID_NAME.search(feature.name) else 1 / 2
        return distinct == len(values) or distinct > max(FEWEST_ROWS_TO_SEE_AN_ID, share * len(values))
    if len(values) <= FEWEST_ROWS_TO_SEE_AN_ID or not (values % 1 == 0).all():
        return False
    # Row numbers count up, though they start again where a test file begins, and skip where rows were left out.
    counts_up = np.mean(np.diff(values) > 0) > 0.98 and distinct >= len(values) / 2
    digits = {len(f"{end:.0f}") for end in (values.min(), values.max())}
    is_serial = np.ptp(values) < 2 * distinct or (len(digits) == 1 and min(digits) >= _DIGITS_OF_AN_ID)
    return bool(counts_up or (distinct == len(values) and is_serial))
