"""The groups of a protected column that a saved model knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenhand.core.arrays import Ints
from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.data.groups import GroupRecipe
from evenhand.data.labels import label_key
from evenhand.data.tables import Table
from evenhand.metrics.grouping import Attribute, Values, group_name


@dataclass(frozen=True)
class KnownGroups:
    recipe: GroupRecipe
    levels: Values  # A level that no row had keeps its place, as "".

    @classmethod
    def of(cls, recipe: GroupRecipe, attribute: Attribute) -> Self:
        held = np.bincount(attribute.codes, minlength=len(attribute.levels)) > 0
        return cls(recipe, tuple(level if has else "" for level, has in zip(attribute.levels, held, strict=True)))

    def codes(self, table: Table) -> Ints:
        """Return each row's position among the levels. A group that is not among them gets no default decision."""
        column = table.column(self.recipe.name)
        attribute = self.recipe.apply(column)
        position = {level and label_key(level): index for index, level in enumerate(self.levels) if level != ""}
        codes = np.array([position.get(level and label_key(level), -1) for level in attribute.levels])[attribute.codes]
        if (unseen := codes < 0).any():
            new = [group_name((attribute.levels[code],)) for code in np.unique(attribute.codes[unseen])]
            known = [group_name((level,)) for level in self.levels if level != ""]
            raise EvenhandError(
                f"Column {quoted(column.name)} has the group {listing(new)}, first in row "
                f"{table.row_numbers[unseen.argmax()]:,}, which the model has never seen. It knows {listing(known)}. "
                "Correct or remove those rows, or run mitigate again on data that holds the group."
            )
        return codes

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        recipe = saved["recipe"]
        merges = tuple(map(tuple, recipe["merges"]))
        return cls(GroupRecipe(recipe["name"], tuple(recipe["edges"]), merges), tuple(saved["levels"]))
