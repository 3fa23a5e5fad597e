"""A table's columns as a model's inputs: each parsed once, into numbers or into levels."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.data.bands import ranges
from evenhand.data.labels import label_key, labels
from evenhand.data.tables import Column


def digest(*parts: object) -> str:
    """A hash of arrays' contents, and of anything else by its `repr`."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(repr((part.dtype.str, part.shape)).encode())
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(repr(part).encode() + b"\0")
    return hashed.hexdigest()


@dataclass(frozen=True, eq=False)
class Feature:
    """Numbers, with NaN for the missing; or each row's index among `levels`, where "" is the blank."""

    name: str
    values: NDArray[Any]
    levels: tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()  # The spellings that were read as missing, beyond the usual ones.

    @classmethod
    def of_numbers(cls, column: Column) -> Self:
        """An open-ended cell, such as the age ">89", counts as its finite end."""
        found = ranges(column)
        if found.unreadable.any():
            raise column.fault(
                int(found.unreadable.argmax()), "which is not a number. If it means missing, add it to --missing."
            )
        return cls(column.name, found.nearest, None, column.missing)

    @classmethod
    def of_text(cls, column: Column) -> Self:
        found = labels(column)
        return cls(column.name, found.codes, tuple(label_key(level or "") for level in found.levels), column.missing)

    @cached_property
    def digest(self) -> str:
        return digest(self.name, self.values, self.levels, self.missing)


@dataclass(frozen=True, eq=False)
class Features:
    """Columns over the same rows. A selection shares its columns, and their digests, with the whole."""

    columns: tuple[Feature, ...]
    rows: int

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.columns)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def only(self, names: Iterable[str]) -> Self:
        kept = set(names)
        return replace(self, columns=tuple(column for column in self.columns if column.name in kept))

    def without(self, names: Iterable[str]) -> Self:
        return self.only(set(self.names) - set(names))
