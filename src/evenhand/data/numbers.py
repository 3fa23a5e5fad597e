"""A column's cells as numbers, in the spellings that people save."""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Floats
from evenhand.core.limits import MOST_SCORE
from evenhand.data.tables import Column, widened

MISSING_NUMBERS = ("", "na", "nan", "null", "?", ".", "n/a", "#n/a")
_DECIMAL_COMMA = r"^[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"


class Numbers(NamedTuple):
    values: Floats  # NaN where a cell is missing or unreadable.
    unreadable: Bools


def numbers(column: Column) -> Floats:
    """Finite numbers, with NaN for the missing ones. Any other cell is an error."""
    values, unreadable = try_numbers(column)
    refuse_unreadable(column, unreadable)
    refuse_infinite(column, values)
    return values


def scores(column: Column) -> Floats:
    values = numbers(column)
    if (huge := is_huge(values)).any():
        raise column.fault(
            int(huge.argmax()), "which is too large for a score. If it means missing, add it to --missing."
        )
    return values


def is_huge(values: Floats) -> Bools:
    return (values > MOST_SCORE) | (values < -MOST_SCORE)


def missing_spellings(column: Column) -> list[str]:
    """The usual ones and the user's own, in lower case."""
    return [*MISSING_NUMBERS, *(spelling.lower() for spelling in column.missing)]


def refuse_unreadable(column: Column, unreadable: Bools) -> None:
    if unreadable.any():
        raise column.fault(int(unreadable.argmax()), "which is not a number. If it means missing, add it to --missing.")


def refuse_infinite(column: Column, values: Floats) -> None:
    if (infinite := np.isinf(values)).any():
        raise column.fault(int(infinite.argmax()), "which is infinite. Correct it, or leave the cell empty.")


def try_numbers(column: Column) -> Numbers:
    cells = column.cells if column.binary_floats else widened(column.cells)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        values, unreadable = cells.cast(pl.Float64).to_numpy(), np.zeros(len(cells), dtype=bool)
    else:
        values, unreadable = _from_text(column, column.text)
    if column.missing:
        codes = pl.Series(column.missing).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        values = np.where(np.isin(values, codes), np.nan, values)
    return Numbers(values, unreadable)


def _from_text(column: Column, text: pl.Series) -> Numbers:
    parsed = text.cast(pl.Float64, strict=False)
    if parsed.null_count() == text.null_count():
        return Numbers(parsed.to_numpy(), np.zeros(len(text), dtype=bool))
    # The slower tidying is done once for each distinct cell that did not parse as it stood.
    odd = text.filter(parsed.is_null()).drop_nulls().unique()
    tidy = odd.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace("\u2212", "-")
    is_missing = tidy.is_in(missing_spellings(column))
    tidy = _without_commas(column, text, odd, tidy.str.replace(r"\s*%$", "e-2"))
    tidied = tidy.cast(pl.Float64, strict=False).scatter(is_missing.arg_true(), np.nan)
    parsed = parsed.fill_null(text.replace_strict(odd, tidied, default=None))
    return Numbers(parsed.to_numpy(), (parsed.is_null() & text.is_not_null()).to_numpy())


def _without_commas(column: Column, text: pl.Series, odd: pl.Series, tidy: pl.Series) -> pl.Series:
    """A comma is the decimal mark or the thousands mark, and the whole column must show which."""
    as_decimal, as_thousands = tidy.str.contains(_DECIMAL_COMMA), tidy.str.contains(_THOUSANDS)
    if not (as_decimal | as_thousands).any():
        return tidy
    has_point = text.str.contains(r"^[^,]*\d\.\d[^,]*$").any()
    decimal, thousands = (as_decimal & ~as_thousands).any(), has_point or (as_thousands & ~as_decimal).any()
    if decimal == thousands:
        example = odd.filter(as_decimal if as_decimal.any() else as_thousands)[0]
        raise column.fault(
            (text == example).arg_true()[0],
            "and its other cells do not show whether the comma marks decimals or thousands. "
            "Save it with a decimal point.",
        )
    if decimal:
        return tidy.str.replace_all(".", "", literal=True).str.replace(",", ".").zip_with(as_decimal, tidy)
    return tidy.str.replace_all(",", "").zip_with(as_thousands, tidy)
