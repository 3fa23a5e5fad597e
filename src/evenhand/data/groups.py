"""A protected column's groups: its labels, or bands of its numbers, after any merges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.core.limits import MOST_GROUPS_IN_A_COLUMN
from evenhand.core.options.cohort import CohortOptions
from evenhand.data.bands import band_names, banded, quartile_edges, ranges
from evenhand.data.header import name_key
from evenhand.data.ids import FEWEST_ROWS_TO_SEE_AN_ID, ID_NAME, are_notes, holds_names, identifies_people
from evenhand.data.labels import Labels, TooManyLabelsError, labels
from evenhand.data.tables import Column
from evenhand.metrics.grouping import NOT_RECORDED, Attribute, group_name

MOST_NUMBERS_AS_GROUPS = 12


@dataclass(frozen=True)
class GroupRecipe:
    """All that is needed to sort new rows into the same groups."""

    name: str
    edges: tuple[float, ...] = ()
    merges: tuple[tuple[str, ...], ...] = ()

    def apply(self, column: Column, strict: bool = True) -> Attribute:
        """Unless `strict`, a cell that fits no band counts as not recorded."""
        return self.merged(banded(column, ranges(column), self.edges, strict) if self.edges else _categories(column))

    def merged(self, found: Labels) -> Attribute:
        for members in self.merges:
            joined = {found.find(member) for member in members}
            name = "+".join(member or NOT_RECORDED for member in members)
            found = found.renamed([name if index in joined else level for index, level in enumerate(found.levels)])
        return Attribute(self.name, found.levels, found.codes)


def fit_groups(column: Column, options: CohortOptions) -> tuple[GroupRecipe, Attribute, list[str]]:
    """The recipe for a protected column, its groups, and notes on what was chosen for the user."""
    key, notes = name_key(column.name), []
    edges = next((edges for name, edges in options.bins.items() if name_key(name) == key), None)
    merges = tuple(each for name, listed in options.merge.items() if name_key(name) == key for each in listed)
    if edges:
        found = banded(column, ranges(column), edges)
    elif edges is None and has_many_numbers(column):
        edges, found = _quartiles(column)
        notes.append(
            f"{quoted(column.name)} has many distinct numbers, so it was cut at its quartiles into "
            f"{listing(band_names(edges))}. Choose bands with --bins, or keep each number with "
            f"--bins {column.name}=none"
        )
    else:
        found = _categories(column)
        if holds_names(column.name, distinct := len(found.levels)):
            raise EvenhandError(f"Column {quoted(column.name)} holds people's names. Give it as --cluster.")
        is_unique = distinct > max(FEWEST_ROWS_TO_SEE_AN_ID, column.rows() / 2)
        if edges is None and (is_unique or identifies_people(column.name, distinct)):
            raise _looks_like_an_id(column)
    joined = [index for members in merges for index in {found.find(member) for member in members}]
    if twice := [found.levels[index] for index in set(joined) if index is not None and joined.count(index) > 1]:
        raise EvenhandError(
            f"--merge names {quoted(group_name((twice[0],)))} twice. Join a set of groups at once, as in "
            f"--merge {column.name}=A+B+C"
        )
    for members in merges:
        notes += absent_values(column.name, found, members, "--merge", needed=2)
    recipe = GroupRecipe(column.name, edges or (), merges)
    return recipe, recipe.merged(found), notes


def absent_values(name: str, found: Labels, typed: Sequence[str], flag: str, needed: int) -> list[str]:
    """A note on typed values that no row holds, or an error where fewer than `needed` are left."""
    absent = [value for value in typed if found.find(value) is None]
    if not absent:
        return []
    is_private = identifies_people(name, len(found.levels)) or are_notes(found.recorded)
    named = "a value" if is_private else listing(absent)
    message = f"{flag} names {named}, which column {quoted(name)} does not hold."
    if len(typed) - len(absent) < needed:
        values = listing(group_name((level,)) for level in found.levels)
        raise EvenhandError(
            message if is_private else f"{message}{suggestion(absent[0], found.recorded)} It has {values}."
        )
    return [message]


def reference_level(attribute: Attribute, recipe: GroupRecipe, typed: str) -> str | None:
    """The group that a user named; a merged group also answers to the name of any of its parts."""
    found = Labels(attribute.levels, attribute.codes)
    merged = ["+".join(members) for members in recipe.merges if Labels(members, found.codes).find(typed) is not None]
    typed = merged[-1] if merged else typed
    absent_values(attribute.name, found, [typed], "--reference", needed=1)
    return found.levels[found.find(typed) or 0]


def _categories(column: Column) -> Labels:
    try:
        return labels(column, MOST_GROUPS_IN_A_COLUMN)
    except TooManyLabelsError as error:
        raise EvenhandError(f"{error} If it is a person's id, give it as --cluster, not as --protected.") from None


def has_many_numbers(column: Column) -> bool:
    cells = column.cells
    distinct = cells.unique()
    if len(distinct) <= MOST_NUMBERS_AS_GROUPS:
        return False
    if not cells.dtype.is_numeric() and distinct.cast(pl.String).str.contains(r"^\s*0\d").any():
        return False  # Codes, such as postcodes.
    try:
        found = ranges(replace(column, cells=distinct))
    except EvenhandError:
        return True  # The whole column gives the same error, with the right row.
    numbers = len(np.unique(found.least[np.isfinite(found.least)]))
    return numbers > MOST_NUMBERS_AS_GROUPS and found.unreadable.sum() <= max(2, numbers / 10)


def _quartiles(column: Column) -> tuple[tuple[float, ...], Labels]:
    found = ranges(column)
    values = found.least[np.isfinite(found.least)]
    if (rows := column.rows(np.isfinite(found.least))) > FEWEST_ROWS_TO_SEE_AN_ID and (values % 1 == 0).all():
        counts_up = np.ptp(values) == rows - 1 == len(np.unique(values)) - 1
        if counts_up or (ID_NAME.search(column.name) and len(np.unique(values)) > rows / 20):
            raise _looks_like_an_id(column)
    edges = quartile_edges(found, column.repeats)
    if not edges:
        raise EvenhandError(f"Column {quoted(column.name)} cannot be cut at its quartiles. Choose bands with --bins.")
    return edges, banded(column, found, edges)


def _looks_like_an_id(column: Column) -> EvenhandError:
    return EvenhandError(
        f"Column {quoted(column.name)} looks like an id, not a set of groups. A person's id goes in --cluster. "
        f"To make each value a group anyway, give --bins {column.name}=none"
    )
