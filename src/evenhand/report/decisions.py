"""Batches of decisions as one CSV or Parquet file, with one batch in memory at a time."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl

from evenhand.core.errors import EvenhandError
from evenhand.core.files import write_files
from evenhand.data.sources import parquet


def write_decisions(file: Path, batches: Iterable[pl.DataFrame], inputs: Sequence[Path]) -> None:
    """Parquet if the name ends in .parquet, and otherwise CSV."""
    if file.suffix.casefold() in (".xlsx", ".xls", ".gz", ".json", ".html", ".toml"):
        raise EvenhandError(f"Decisions are written as CSV or Parquet. Give a name such as {file.stem}.csv")
    if any(each.is_dir() and file.resolve().is_relative_to(each.resolve()) for each in inputs):
        raise EvenhandError(f"Writing {str(file)!r} would add to the input folder. Choose another --out.")
    write = _write_parquet if file.suffix.casefold() in parquet.SUFFIXES else _write_csv
    write_files(file.parent, {file.name: partial(write, batches)}, inputs)


def _write_csv(batches: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    for index, batch in enumerate(batches):
        stream.write(_without_formulas(batch).write_csv(include_header=not index).encode())


def _write_parquet(batches: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    # polars cannot append to a Parquet file, so the batches wait beside it.
    parts = []
    try:
        for index, batch in enumerate(batches):
            batch.write_ipc(part := Path(f"{stream.name}.{index}"))
            parts.append(pl.scan_ipc(part, glob=False))
        pl.concat(parts, how="vertical_relaxed").sink_parquet(stream)
    except pl.exceptions.PolarsError as error:
        raise OSError(None, str(error)) from error


def _without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    safe = [
        ("'" + each).zip_with(each.str.contains(r"^[=+\-@\t\r]") & each.cast(pl.Float64, strict=False).is_null(), each)
        if each.dtype == pl.String
        else each
        for each in frame
    ]
    names = [f"'{name}" if name[:1] in tuple("=+-@") else name for name in frame.columns]
    return pl.DataFrame(dict(zip(names, safe, strict=True)))
