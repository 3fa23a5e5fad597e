"""What a raw column holds: dates, numbers or levels. A file and a frame of the same table are read alike."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.data.bands import ranges
from evenhand.data.groups import MOST_NUMBERS_AS_GROUPS
from evenhand.data.ids import ID_NAME
from evenhand.data.numbers import missing_spellings
from evenhand.data.tables import Column
from evenhand.learn.amounts import as_plain_numbers, unit_of
from evenhand.learn.features import Feature

# Among many numbers, this many distinct words are notes such as "refused"; more, and the column holds codes.
_MOST_WORDS_AMONG_NUMBERS = 3
_CELLS_TO_RECOGNISE_DATES = 1_000
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
_SPELLINGS = (
    r"[12]\d{3}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"\d{1,2}[-/.]\d{1,2}[-/.]([12]\d)?\d\d",
    rf"([a-z]+,? )?({_DAY}[-/. ]*{_MONTH}|{_MONTH}[-/. ]*{_DAY})[-/., ]+([12]\d)?\d\d",
    r"(19|2[0-2])\d\d(0[1-9]|1[0-2])[0-3]\d(\.0)?",
)
_CLOCK = r"\d{1,2}:\d\d"
_TIME = rf"^((({')|('.join(_SPELLINGS)}))([t, ]+{_CLOCK}.*)?|{_CLOCK}(:[\d.]+)? ?([ap]m)?)$"
_DATE_NAME = re.compile(r"(^|[\s_.-])(date|dob|datetime|timestamp)($|[\s_.-])|(?-i:[a-z]Date)$", re.IGNORECASE)
_SPREADSHEET_DAYS = r"^[1-7]\d{4}(\.\d+)?$"


def holds_times(column: Column) -> bool:
    """Dates, moments, times of day and durations, typed or in their usual spellings."""
    if column.cells.dtype.is_temporal():
        return True
    cells = _recorded(column, column.cells.drop_nulls().head(_CELLS_TO_RECOGNISE_DATES))
    is_time = cells.str.contains(_TIME)
    if _DATE_NAME.search(column.name):
        is_time |= cells.str.contains(_SPREADSHEET_DAYS)
    return bool(len(cells) and is_time.sum() >= 0.9 * len(cells))


def numbers_or_levels(column: Column) -> Feature:
    cells, unit = column.cells, ""
    if not cells.dtype.is_numeric():
        distinct = _recorded(column, cells.unique().drop_nulls())
        if _is_plainly_text(distinct):
            return Feature.of_text(column)
        unit = unit_of(distinct.filter(distinct.cast(pl.Float64, strict=False).is_null()))
    found = ranges(as_plain_numbers(column, unit))
    values = np.unique(found.nearest[~np.isnan(found.least)])
    if ID_NAME.search(column.name) and (values % 1 == 0).all():
        return Feature.of_text(column)  # The order of codes such as `ward_id` means nothing.
    words = cells.filter(found.unreadable).cast(pl.String).str.strip_chars().unique().sort()
    if _are_too_many(words.str.to_lowercase().n_unique(), len(values)):
        return Feature.of_text(column)
    return Feature.of_numbers(replace(column, missing=(*column.missing, *words)), unit)


def _recorded(column: Column, cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.filter(~text.is_in(missing_spellings(column)))


def _is_plainly_text(distinct: pl.Series) -> bool:
    """Settled before any cell is parsed, as the level "INF" would be refused as an infinite number."""
    words = distinct.filter(~distinct.str.contains(r"\d"))
    are_codes = distinct.str.contains(r"^0\d").any()  # Such as postcodes.
    return are_codes or _are_too_many(words.n_unique(), len(distinct) - len(words))


def _are_too_many(words: int, numbers: int) -> bool:
    return words > (_MOST_WORDS_AMONG_NUMBERS if numbers > MOST_NUMBERS_AS_GROUPS else 0)
