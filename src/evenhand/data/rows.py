"""The account of a table's rows: how many were read, how many used, and whose were left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.core.arrays import Bools
from evenhand.data.groups import GroupRecipe
from evenhand.data.tables import Table
from evenhand.inference.results import Evaluation
from evenhand.inference.sharing import round_count
from evenhand.metrics.grouping import Values


@dataclass(frozen=True)
class LeftOutOfGroup:
    attributes: tuple[str, ...]
    values: Values
    n: int | None  # `None` for a group that is too small to show.


@dataclass(frozen=True)
class LeftOut:
    reason: str
    n: int
    groups: tuple[LeftOutOfGroup, ...]


@dataclass(frozen=True)
class Rows:
    read: int
    used: int
    left_out: tuple[LeftOut, ...] = ()
    rounded: bool = False

    @classmethod
    def counted(cls, table: Table, left_out: Mapping[str, Bools], recipes: Sequence[GroupRecipe]) -> Self:
        """`left_out` marks the rows for each reason, and no row twice."""
        reasons = tuple(
            _left_out(reason, table.filter(rows), recipes) for reason, rows in left_out.items() if rows.any()
        )
        return cls(table.rows(), table.rows() - sum(each.n for each in reasons), reasons)

    def without_small_groups(self, evaluation: Evaluation, min_group: int) -> Self:
        """Drops the counts of groups that are small among both the used and the left-out rows."""
        shown = {(group.attributes, group.values) for group in evaluation.groups if not group.hidden}

        def guarded(group: LeftOutOfGroup) -> LeftOutOfGroup:
            return (
                group
                if (group.attributes, group.values) in shown or (group.n or 0) >= min_group
                else replace(group, n=None)
            )

        return replace(
            self, left_out=tuple(replace(each, groups=tuple(map(guarded, each.groups))) for each in self.left_out)
        )

    def shared_copy(self, evaluation: Evaluation) -> Self:
        """With every count rounded, where a small group could otherwise be had by subtraction."""
        if not evaluation.hidden and all(group.n is not None for each in self.left_out for group in each.groups):
            return self
        left_out = tuple(
            LeftOut(
                each.reason,
                round_count(each.n),
                tuple(replace(group, n=group.n and round_count(group.n)) for group in each.groups),
            )
            for each in self.left_out
        )
        return type(self)(round_count(self.read), round_count(self.used), left_out, rounded=True)


def _left_out(reason: str, table: Table, recipes: Sequence[GroupRecipe]) -> LeftOut:
    attributes = [recipe.apply(table.column(recipe.name), strict=False) for recipe in recipes]
    groups = tuple(
        LeftOutOfGroup((attribute.name,), (attribute.levels[level],), count)
        for attribute in attributes
        for level, count in enumerate(np.bincount(attribute.codes, table.repeats).astype(int).tolist())
        if count
    )
    return LeftOut(reason, table.rows(), groups)
