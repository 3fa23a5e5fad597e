"""A user's table, whatever it came from, with the row numbers that they would see."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Ints
from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.cohort import FileOptions
from evenhand.data.header import find_column
from evenhand.data.sources import statistical
from evenhand.data.sources.delimited import read_delimited
from evenhand.data.sources.frames import SOURCE, read_frame

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_TOTALS = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    name: str
    cells: pl.Series
    row_numbers: Ints
    missing: tuple[str, ...] = ()  # The user's own spellings of a missing value.

    def fault(self, position: int, problem: str) -> EvenhandError:
        """An error that names the column, the row and the value."""
        value = quoted(self.cells[int(position)])
        return EvenhandError(f"Column {quoted(self.name)} has {value} in row {self.row_numbers[position]:,}, {problem}")


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    row_numbers: Ints
    file_name: str | None = None
    missing: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.frame.height

    def column_name(self, name: str) -> str:
        """The frame's own name for a column that a user typed."""
        source = quoted(self.file_name) if self.file_name else SOURCE
        return self.frame.columns[find_column(name, self.frame.columns, source)]

    def column(self, name: str) -> Column:
        cells = self.frame.get_column(name if name in self.frame else self.column_name(name))
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
            raise EvenhandError(f"Column {quoted(name)} holds {cells.dtype} values. It must hold text or numbers.")
        return Column(name, cells, self.row_numbers, self.missing)

    def filter(self, keep: Bools) -> Self:
        return self if keep.all() else replace(self, frame=self.frame.filter(keep), row_numbers=self.row_numbers[keep])


def read_table(data: Any, wanted: Sequence[str], options: FileOptions, every_column: bool = False) -> Table:
    """Reads a path, a frame or a dict of arrays, which must hold the `wanted` columns."""
    if isinstance(data, str | PathLike):
        table = _read_file(Path(data).expanduser(), wanted, options, every_column)
    else:
        table = _numbered(read_frame(data, wanted, every_column), 1)
    if not len(table):
        raise EvenhandError(f"{quoted(table.file_name) if table.file_name else SOURCE} has no rows.")
    if not every_column:
        names = {table.column_name(name) for name in wanted}
        table = replace(table, frame=pl.DataFrame([cells for cells in table.frame if cells.name in names]))
    return replace(table, missing=options.missing)


def _numbered(frame: pl.DataFrame, first_row: int, file_name: str | None = None) -> Table:
    return Table(frame, np.arange(first_row, first_row + frame.height), file_name)


def _read_file(path: Path, wanted: Sequence[str], options: FileOptions, every_column: bool) -> Table:
    suffix, source = path.suffix.casefold(), quoted(path.name)
    try:
        if not path.exists():
            raise EvenhandError(f"There is no file {str(path)!r}.")
        if suffix in _PARQUET:
            frame = read_frame(pl.scan_parquet(path, glob=False), wanted, every_column, source)
        elif suffix in statistical.READERS:
            frame = read_frame(statistical.read_statistical(path, options.encoding), wanted, every_column, source)
        elif suffix in _WORKBOOKS:
            from evenhand.data.sources.workbooks import read_workbook

            return _records_only(_numbered(*read_workbook(path, wanted, options), path.name))
        else:
            return _records_only(_numbered(*read_delimited(path, wanted, options), path.name))
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise EvenhandError(f"Cannot read {source}: {cause}.") from None
    return _numbered(frame, 1, path.name)


def _records_only(table: Table) -> Table:
    """Drops what a spreadsheet shows around the records: empty rows, and a last row of totals."""
    blank = np.arange(len(table))
    for cells in table.frame:
        text = cells if len(blank) == len(table) else cells.gather(blank)
        blank = blank[(text.str.strip_chars().fill_null("") == "").to_numpy()]
        if not len(blank):
            break
    keep = np.ones(len(table), dtype=bool)
    keep[blank] = False
    table = table.filter(keep)
    if not len(table):
        return table
    name, label = next((name, cell) for name, cell in table.frame.row(-1, named=True).items() if cell)
    if not _TOTALS.fullmatch(label.strip()) or (table.frame[name] == label).sum() > 1:
        return table
    note = f"Row {table.row_numbers[-1]:,} starts with {quoted(label)} and was left out as a row of totals."
    return replace(table.filter(np.arange(len(table)) < len(table) - 1), notes=(note,))
