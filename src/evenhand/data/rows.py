"""The account of a table's rows: how many were read, how many used, and whose were left out."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from evenhand import disclosure
from evenhand.core.arrays import Bools
from evenhand.data.groups import GroupRecipe
from evenhand.data.people import read_clusters
from evenhand.data.tables import Table
from evenhand.metrics.grouping import GroupKey, Values, combine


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
    used: int
    # For each reason, the rows that were left out of each combination of groups.
    by_reason: Mapping[str, Mapping[tuple[GroupKey, ...], int]] = field(default_factory=dict)
    people: Mapping[GroupKey, int] = field(default_factory=dict)  # Left out of each group, in the groups' order.
    hidden: frozenset[GroupKey] = frozenset()

    @classmethod
    def counted(
        cls, table: Table, left_out: Mapping[str, Bools], recipes: Sequence[GroupRecipe], person: str | None
    ) -> Self:
        """`left_out` marks the rows for each reason, and no row twice."""
        if not (reasons := [reason for reason, rows in left_out.items() if rows.any()]):
            return cls(table.rows())
        masks = np.array([left_out[reason] for reason in reasons])
        is_lost = np.asarray(masks.any(axis=0))
        lost, reason_of_row = table.filter(is_lost), masks[:, is_lost].argmax(axis=0)
        attributes = [recipe.apply(lost.column(recipe.name), strict=False) for recipe in recipes]
        keys = [[GroupKey((column.name,), (level,)) for level in column.levels] for column in attributes]
        kind, codes = combine([reason_of_row, *(a.codes for a in attributes)], [len(reasons), *map(len, keys)])
        by_reason: dict[str, dict[tuple[GroupKey, ...], int]] = {reason: {} for reason in reasons}
        for (reason, *levels), rows in zip(codes.tolist(), np.bincount(kind, lost.repeats).tolist(), strict=True):
            by_reason[reasons[reason]][tuple(own[level] for own, level in zip(keys, levels, strict=True))] = round(rows)
        has_ids = person is not None and lost.column(person).cells.null_count() < len(lost)
        cluster = read_clusters(lost.column(person))[0] if person and has_ids else None
        counts = (disclosure.count_people(a.codes, len(a.levels), cluster, lost.repeats) for a in attributes)
        people = {
            key: int(n) for own, count in zip(keys, counts, strict=True) for key, n in zip(own, count, strict=True)
        }
        return cls(table.rows() - lost.rows(), by_reason, people)

    @property
    def read(self) -> int:
        return self.used + sum(sum(counts.values()) for counts in self.by_reason.values())

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        listed = []
        for reason, counts in self.by_reason.items():
            rows = Counter[GroupKey]()
            for keys, n in counts.items():
                rows.update(dict.fromkeys(keys, n))
            groups = (LeftOutOfGroup(*k, None if k in self.hidden else rows[k]) for k in self.people if rows[k])
            listed += [LeftOut(reason, sum(counts.values()), tuple(groups))] if counts else []
        return tuple(listed)

    def showing(self, shown: Collection[GroupKey], min_group: int) -> Self:
        """Hides the groups that are small among the left-out rows, and not `shown` among the used ones."""
        small = (key for key, people in self.people.items() if not disclosure.is_large_enough(people, min_group))
        return replace(self, hidden=frozenset(key for key in small if key not in shown))

    def redacted(self, used: int) -> Self:
        """Return the account for a shared copy of `used` rows, from which the hidden groups' rows are gone."""
        by_reason = {
            reason: {keys: n for keys, n in counts.items() if self.hidden.isdisjoint(keys)}
            for reason, counts in self.by_reason.items()
        }
        return replace(self, used=used, by_reason=by_reason)

    def renamed(self, rename: Callable[[GroupKey], GroupKey]) -> Self:
        by_reason = {
            reason: {tuple(map(rename, keys)): n for keys, n in counts.items()}
            for reason, counts in self.by_reason.items()
        }
        return replace(self, by_reason=by_reason, people={rename(key): n for key, n in self.people.items()})
