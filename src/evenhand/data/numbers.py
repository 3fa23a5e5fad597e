"""Every way in which a cell may write a number.

`numbers` reads plain ones, as a score must be: 0.25, 25%, 1,200.5 and 1.200,5. `ranges` also reads the open-ended,
such as >89, which fit a band. A model's inputs first go through `as_plain_numbers`: $1 200, (3.5), 3.5- and 70 kg.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.core.arrays import Bools, Floats
from evenhand.core.limits import MOST_SCORE
from evenhand.data.tables import Column, widened

MISSING_NUMBERS = ("", "na", "nan", "null", "?", ".", "n/a", "#n/a")
MOST_NUMBERS_AS_GROUPS = 12
# A number that needs no other cell to be understood. A comma before exactly three digits may mark thousands.
LONE_NUMBER = r"[+-]?(?:\d+(?:\.\d*|,\d\d?|,\d{4,})?|\.\d+)(?:e[+-]?\d\d?)?"
_CODE = r"0\d"  # A leading zero marks a code, such as a postcode.
_LABEL_NUMBER = re.compile(rf"(?![+-]?(?:{_CODE}|\.)){LONE_NUMBER}")
_ADORNED = (
    r"^(?:(?<bound>[<>]=?)\s*)?(?<open>\()?(?<sign>-)?(?<currency>\p{Sc})?\s?"
    r"(?<digits>-?(?:\d{1,3}(?:[\s']\d{3})+|\d)[\d.,]*)"
    r"(?<close>[-)])?\s?(?<unit>[\p{L}\p{Sc}\u00b0][\w/^.\u00b2]*)?\s*(?<plus>\+)?$"
)
_UNIT = pl.concat_str(pl.col("currency", "unit").fill_null(""))
_IS_EXACT = pl.all_horizontal(pl.col("bound", "plus").is_null())
_DECIMAL_COMMA = r"^[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+(e[+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"


class Numbers(NamedTuple):
    values: Floats  # NaN where a cell is missing or unreadable.
    unreadable: Bools


def is_number(key: str) -> bool:
    """Whether a label, in lower case, is a number and not a code that must stay as it is written."""
    return _LABEL_NUMBER.fullmatch(key) is not None


def has_codes(cells: pl.Series) -> bool:
    return not cells.dtype.is_numeric() and cells.cast(pl.String).str.contains(rf"^\s*{_CODE}").any()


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


def recorded_text(column: Column) -> pl.Series:
    """The cells as trimmed text in lower case, with null for every spelling of a missing value."""
    text = column.text.str.strip_chars().str.to_lowercase()
    return text.set(text.is_in(missing_spellings(column)).fill_null(False), None)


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
    odd = text.filter(parsed.is_null()).drop_nulls().unique(maintain_order=True)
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


class Ranges(NamedTuple):
    """Where each cell lies. The two ends differ only for an open-ended cell, such as the age ">89"."""

    least: Floats
    greatest: Floats
    unreadable: Bools

    @property
    def nearest(self) -> Floats:
        """The finite end of each range."""
        return np.where(np.isinf(self.least), self.greatest, self.least)


def ranges(column: Column) -> Ranges:
    values, unreadable = try_numbers(column)
    refuse_infinite(column, values)
    if not unreadable.any():
        return Ranges(values, values, unreadable)
    parts = _parts(column.cells.filter(unreadable).cast(pl.String))
    is_bare = pl.all_horizontal(pl.col("open", "close", "currency", "unit").is_null())
    signed = pl.when(is_bare).then(pl.col("sign").fill_null("") + pl.col("digits"))
    number = parts.select(signed.cast(pl.Float64, strict=False)).to_series().to_numpy()
    sign = np.where(np.isnan(number), "", parts["bound"].fill_null(parts["plus"]).fill_null("").to_numpy())
    least, greatest = values.copy(), values.copy()
    above, at_least, below, at_most = sign == ">", (sign == ">=") | (sign == "+"), sign == "<", sign == "<="
    least[unreadable] = np.select(
        [above, at_least, below | at_most], [np.nextafter(number, np.inf), number, -np.inf], np.nan
    )
    greatest[unreadable] = np.select(
        [below, at_most, above | at_least], [np.nextafter(number, -np.inf), number, np.inf], np.nan
    )
    return Ranges(least, greatest, unreadable & np.isnan(least))


def unit_of(distinct: pl.Series) -> str:
    """The one unit, if any, that many of these cells carry. With several, the cells are codes or cannot be compared."""
    odd = distinct.filter(distinct.cast(pl.Float64, strict=False).is_null())
    units = _parts(odd).filter(_IS_EXACT, _UNIT != "").select(_UNIT).to_series()
    return units[0] if len(units) > MOST_NUMBERS_AS_GROUPS and units.n_unique() == 1 else ""


def as_plain_numbers(column: Column, unit: str) -> Column:
    """Each cell is rewritten on its own. One in another unit stays as it is, and so is no number."""
    if column.cells.dtype.is_numeric():
        return column
    text = column.cells.cast(pl.String)
    odd = text.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls().unique()
    if odd.is_empty():
        return column
    is_negative = pl.any_horizontal(pl.col("sign", "close").is_not_null())
    is_paired = pl.col("open").is_not_null() == (pl.col("close") == ")").fill_null(False)
    digits = pl.col("digits").str.replace_all(r"[\s']", "")
    signed = pl.when(is_negative).then("-" + digits).otherwise(digits)
    plain = pl.when(_IS_EXACT & _UNIT.is_in(["", unit]) & is_paired).then(signed)
    rewritten = _parts(odd).select(plain).to_series().fill_null(odd)
    return column if rewritten.equals(odd) else replace(column, cells=text.replace(odd, rewritten))


def _parts(cells: pl.Series) -> pl.DataFrame:
    return cells.str.strip_chars().str.to_lowercase().str.extract_groups(_ADORNED).struct.unnest()
