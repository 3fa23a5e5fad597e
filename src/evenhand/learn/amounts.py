"""Numbers as accountants and lab systems write them: $1 200, (3.5), 3.5- and 70 kg."""

from dataclasses import replace

import polars as pl

from evenhand.data.groups import MOST_NUMBERS_AS_GROUPS
from evenhand.data.tables import Column

_AMOUNT = (
    r"^(?<open>\()?(?<sign>-)?(?<before>\p{Sc})?\s?(?<number>-?(?:\d{1,3}(?:[\s']\d{3})+|\d)[\d.,]*)"
    r"(?<close>[-)])?\s?(?<after>[\p{L}\p{Sc}\u00b0][\w/^.\u00b2]*)?$"
)
_UNIT = pl.concat_str(pl.col("before", "after").fill_null(""))


def unit_of(distinct: pl.Series) -> str:
    """The one unit, if any, that many of these cells carry. With several, the cells are codes or cannot be compared."""
    units = _parts(distinct).select(_UNIT).to_series()
    units = units.filter(units != "")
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
    number = pl.col("number").str.replace_all(r"[\s']", "")
    plain = pl.when(_UNIT.is_in(["", unit]) & is_paired).then(pl.when(is_negative).then("-" + number).otherwise(number))
    rewritten = _parts(odd).select(plain).to_series().fill_null(odd)
    return column if rewritten.equals(odd) else replace(column, cells=text.replace(odd, rewritten))


def _parts(cells: pl.Series) -> pl.DataFrame:
    return cells.str.strip_chars().str.to_lowercase().str.extract_groups(_AMOUNT).struct.unnest()
