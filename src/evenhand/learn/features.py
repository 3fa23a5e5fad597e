"""A table's columns as a model's inputs: each parsed once, into numbers or into levels."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evenhand.core.errors import EvenhandError, quoted
from evenhand.data.dates import DAY, read_times
from evenhand.data.labels import label_key, labels
from evenhand.data.numbers import MISSING_NUMBERS, NumberFormat, recorded_text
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


def fingerprint(text: str) -> str:
    """Return 16 bits of a hash: enough to know a cell again, and too few to tell what it said."""
    return digest(label_key(text.strip()))[:4]


@dataclass(frozen=True, eq=False)
class Feature:
    """Numbers, with NaN for the missing; or each row's index among `levels`, where "" is the blank."""

    name: str
    values: NDArray[Any]
    levels: tuple[str, ...] | None = None
    missing: tuple[str, ...] = ()  # The spellings that were read as missing, beyond the usual ones.
    is_time: bool = False  # The numbers are days.
    unit: str = ""  # Written beside each number, such as "kg".
    remarks: tuple[str, ...] = ()  # The fingerprints of free text that was read as missing.

    @classmethod
    def of_numbers(cls, column: Column, unit: str = "", remarks: tuple[str, ...] = ()) -> Self:
        """An open-ended cell, such as the age ">89", counts as its finite end."""
        written = replace(NumberFormat.of(column), unit=unit)
        if remarks:
            words = column.text.filter(written.read(column).unreadable).str.strip_chars().unique()
            written = replace(written, missing=tuple(word for word in words if fingerprint(word) in remarks))
        return cls(column.name, written.numbers(column), None, column.missing, unit=unit, remarks=remarks)

    @classmethod
    def of_text(cls, column: Column) -> Self:
        """A cell's level never depends on the other cells, so a batch of one row is read as the training table was."""
        held = labels(column)
        keys = [label_key(label_key(level or "").rstrip(".")) for level in held.levels]
        held = held.renamed(["" if key in MISSING_NUMBERS else key for key in keys])
        return cls(column.name, held.codes, held.recorded, column.missing)

    @classmethod
    def of_times(cls, column: Column) -> Self:
        """Dates as days since 1970, and elapsed times as days."""
        cells = column.cells
        if cells.dtype == pl.String:
            cells = recorded_text(column)
        days = np.full(len(cells), np.nan)
        try:
            if cells.null_count() < len(cells):
                days = read_times(replace(column, cells=cells), None, None).instant.cast(pl.Float64).to_numpy() / DAY
        except EvenhandError:
            raise EvenhandError(
                f"The dates in column {quoted(column.name)} cannot all be read in one certain way. "
                "Write them as YYYY-MM-DD."
            ) from None
        return cls(column.name, days, None, column.missing, is_time=True)

    @cached_property
    def digest(self) -> str:
        return digest(self.name, self.values, self.levels, self.missing, self.is_time, self.unit, self.remarks)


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
