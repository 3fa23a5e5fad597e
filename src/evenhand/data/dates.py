"""Every way in which a cell may write a date or an elapsed time.

Times are whole microseconds, so that the edge of a step is exact. A day and month that could be swapped are never
guessed.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

import polars as pl

from evenhand.core.errors import EvenhandError, in_words, quoted
from evenhand.data.numbers import LONE_NUMBER, recorded_text
from evenhand.data.tables import Column

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNITS = {"seconds": SECOND, "minutes": MINUTE, "hours": HOUR, "days": DAY}
UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
}
CLOCK = r"(?<hours>\d+):(?<minutes>[0-5]\d)(?::(?<seconds>[0-5]\d(?:\.\d+)?))?"
STOPWATCH = rf"^(?:(?<days>-?\d+) days?,? )?(?<sign>[+-])?{CLOCK}$"
AMOUNT = rf"^(?<amount>{LONE_NUMBER}) ?(?<unit>{'|'.join(UNIT_WORDS)})?$"
ZONE = r"(?<zone>z|utc|gmt|(?<east>[+-])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)"
MOMENT = rf"^(?<date>[^:]+?)(?:[t\s,:]+{CLOCK}\s*(?<half>[ap]m)?\s*{ZONE}?)?$"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?)"
_NAMED_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_FULL_YEAR, _YEAR = r"(?P<year>[0-4]\d{3}|9999)", r"(?P<year>(?:[0-4]\d)?\d\d|9999)"
_MARK, _GAP, _WEEKDAY = "[-/. ]", "[-/., ]", r"(?:[a-z]+,? )?"
_PACKED = r"(?P<year>(?:19|2[0-2])\d\d|9999)(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)(?:\.0)?"
_CERTAIN = (
    f"{_FULL_YEAR}{_MARK}{_MONTH}{_MARK}{_DAY}",
    f"{_FULL_YEAR}{_GAP}*{_NAMED_MONTH}{_GAP}*{_DAY}",
    f"{_WEEKDAY}{_DAY}{_GAP}*{_NAMED_MONTH}{_GAP}*{_YEAR}",
    f"{_WEEKDAY}{_NAMED_MONTH}{_GAP}*{_DAY}{_GAP}+{_YEAR}",
    _PACKED,
)
ORDERS = {
    "day-first": f"{_DAY}{_MARK}{_MONTH}{_MARK}{_YEAR}",
    "month-first": f"{_MONTH}{_MARK}{_DAY}{_MARK}{_YEAR}",
    "year-first": rf"(?P<year>\d\d){_MARK}{_MONTH}{_MARK}{_DAY}",
}
_ANY_DATE = re.sub(r"\?P<\w+>", "?:", "|".join((*_CERTAIN, *ORDERS.values())))
_ANY_TIME = rf"^(?:(?:{_ANY_DATE})(?:[t,: ]+\d\d?:\d\d.*)?|\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m)?)$"
_DATE_NAME = re.compile(r"(^|[\s_.-])(date|dob|datetime|timestamp)($|[\s_.-])|(?-i:[a-z]Date)$", re.IGNORECASE)
_SPREADSHEET_DAYS = r"^[1-7]\d{4}(\.\d+)?$"
_CELLS_TO_RECOGNISE = 1_000
_FIRST_SHORT_YEAR = 1969  # Of the century in which a year of two digits lies, as POSIX has it.

Kind = Literal["elapsed times", "dates", "dates with a time zone"]


@dataclass(frozen=True)
class Times:
    """`written` is what the clock showed, and `instant` the same in UTC where the zone is known. Blanks are null."""

    kind: Kind
    written: pl.Series
    instant: pl.Series


def holds_times(column: Column) -> bool:
    """Whether it holds dates, moments, times of day or durations, typed or in their usual spellings."""
    if column.cells.dtype.is_temporal():
        return True
    cells = recorded_text(replace(column, cells=column.cells.drop_nulls().head(_CELLS_TO_RECOGNISE))).drop_nulls()
    is_time = cells.str.contains(_ANY_TIME)
    if _DATE_NAME.search(column.name):
        is_time |= cells.str.contains(_SPREADSHEET_DAYS)
    return bool(len(cells) and is_time.sum() >= 0.9 * len(cells))


def read_times(column: Column, unit: str | None, order: str | None) -> Times:
    """Reads typed or text cells. Bare numbers count in `unit`, or in the unit that the column's name gives."""
    cells = column.cells
    if cells.dtype == pl.Duration:
        elapsed = cells.dt.total_microseconds()
        return Times("elapsed times", elapsed, elapsed)
    if cells.dtype == pl.Date:
        cells = cells.cast(pl.Datetime("us"))
    if isinstance(cells.dtype, pl.Datetime):
        kind: Kind = "dates with a time zone" if cells.dtype.time_zone else "dates"
        return Times(kind, cells.dt.replace_time_zone(None).dt.epoch("us"), cells.dt.epoch("us"))
    return _from_text(column, unit, order)


def _from_text(column: Column, unit: str | None, order: str | None) -> Times:
    cells = column.cells.fill_nan(None) if column.cells.dtype.is_float() else column.cells
    # Times repeat, so each spelling is read once.
    distinct = cells.unique(maintain_order=True).to_frame("cell")
    distinct = distinct.with_columns(text=pl.col("cell").cast(pl.String).str.strip_chars().str.to_lowercase())
    distinct = distinct.filter(pl.col("text") != "")
    text = distinct["text"]
    if text.head(1).str.contains(f"{STOPWATCH}|{AMOUNT}").all() and not _packed(text):
        kind: Kind = "elapsed times"
        times = _elapsed(text, column.name, unit)
    else:
        times = _moments(text, column.name, order)
        kind = "dates with a time zone" if times["offset"].is_not_null().any() else "dates"
    _refuse(column, distinct["cell"].filter(times["written"].is_null()), f"which cannot be read among {kind}")
    if kind == "dates with a time zone":
        _refuse(
            column, distinct["cell"].filter(times["offset"].is_null()), "which lacks the time zone that others have"
        )
    times = cells.to_frame("cell").join(distinct.hstack(times), on="cell", how="left", maintain_order="left")
    return Times(kind, times["written"], times["written"] - times["offset"].fill_null(0))


def _packed(text: pl.Series) -> bool:
    """Dates such as 20240331, which as numbers would jump at each month's end."""
    return text.head(1).str.contains(f"^{_PACKED}$").any() and (text.str.strip_suffix(".0").str.len_chars() == 8).all()


def _refuse(column: Column, bad: pl.Series, problem: str) -> None:
    if not bad.is_empty():
        raise column.fault(
            (column.cells == bad[0]).arg_true()[0],
            f"{problem}. Write all its times one way, such as 2024-03-31 14:05 or, if elapsed, 38:05.",
        )


def _part(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64)


def _clock() -> pl.Expr:
    return _part("hours") * HOUR + _part("minutes") * MINUTE + _part("seconds").fill_null(0) * SECOND


def _elapsed(text: pl.Series, column: str, unit: str | None) -> pl.DataFrame:
    parts = text.str.extract_groups(STOPWATCH).struct.unnest().hstack(text.str.extract_groups(AMOUNT).struct.unnest())
    bare = not parts.filter(pl.col("amount").is_not_null(), pl.col("unit").is_null()).is_empty()
    size = pl.col("unit").replace_strict(UNIT_WORDS, default=_bare_unit(column, unit) if bare else None)
    stopwatch = _part("days").fill_null(0) * DAY + pl.when(pl.col("sign") == "-").then(-_clock()).otherwise(_clock())
    written = pl.coalesce(stopwatch, _part("amount") * size).round().cast(pl.Int64, strict=False)
    return parts.select(written=written, offset=pl.lit(None, pl.Int64))


def _bare_unit(column: str, unit: str | None) -> int:
    if unit:
        return UNITS[unit]
    named = {UNIT_WORDS[word] for word in re.findall("[a-z]{2,}", column.lower()) if word in UNIT_WORDS}
    if len(named) != 1:
        raise EvenhandError(
            f"Column {quoted(column)} holds bare numbers. Say what they count: --time-unit {' | '.join(UNITS)}"
        )
    return named.pop()


def _moments(text: pl.Series, column: str, order: str | None) -> pl.DataFrame:
    parts = text.str.extract_groups(MOMENT).struct.unnest()
    spellings = parts["date"].drop_nulls().unique(maintain_order=True).to_list()
    dates = dict(zip(spellings, _read_dates(spellings, column, order), strict=False))
    day = pl.col("date").replace_strict(dates, default=None, return_dtype=pl.Date).cast(pl.Int64)
    hours, half = _part("hours"), pl.col("half")
    hours_of_day = pl.when(half.is_null()).then(hours).when(hours <= 12).then(hours % 12 + 12 * (half == "pm"))
    clock = _clock() + (hours_of_day - hours) * HOUR
    time_of_day = pl.when(hours.is_null()).then(0).when(clock <= DAY).then(clock).round().cast(pl.Int64)
    offset = _part("zone_hours").fill_null(0) * HOUR + _part("zone_minutes").fill_null(0) * MINUTE
    return parts.select(
        written=day * DAY + time_of_day,
        offset=pl.when(pl.col("east") == "-").then(-offset).when(pl.col("zone").is_not_null()).then(offset),
    ).cast(pl.Int64)


def _read_dates(texts: list[str], column: str, order: str | None) -> list[date | None]:
    """Each text's date, all in one order of day and month. The list ends at the first unreadable text, with None."""
    attempts = {name: _in_order(texts, name) for name in ([order] if order else ORDERS)}
    complete = {name: dates for name, dates in attempts.items() if None not in dates}
    if not complete:
        return max(attempts.values(), key=len)
    for text, *meanings in zip(texts, *complete.values(), strict=True):
        if len(set(meanings)) > 1:
            choices = in_words(f"{meaning} read {name}" for name, meaning in zip(complete, meanings, strict=True))
            raise EvenhandError(
                f"The dates in column {quoted(column)} are ambiguous: {quoted(text)} is {choices}. "
                f"Say which, as in --dates {next(iter(complete))}, or write them as YYYY-MM-DD."
            )
    return next(iter(complete.values()))


def _in_order(texts: list[str], order: str) -> list[date | None]:
    dates = []
    for text in texts:
        dates.append(_date(text, (*_CERTAIN, ORDERS[order])))
        if dates[-1] is None:
            break
    return dates


def _date(text: str, spellings: tuple[str, ...]) -> date | None:
    words = " ".join(re.findall(r"\d+(?:st|nd|rd|th)?|[^\W\d]+", text.removesuffix(".0")))
    for spelling in spellings:
        if parts := re.fullmatch(spelling, words):
            year, month = int(parts["year"]), parts["month"]
            year = year if len(parts["year"]) > 2 else _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
            with suppress(ValueError):
                return date(year, int(month) if month.isdigit() else _MONTHS.index(month) + 1, int(parts["day"]))
    return None
