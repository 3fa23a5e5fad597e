"""Calendar dates in their usual spellings. A day and month that could be swapped are never guessed."""

import re
from contextlib import suppress
from datetime import date, datetime

from evenhand.core.errors import EvenhandError, in_words, quoted

PLAIN = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%Y-%b-%d", "%d-%b-%y")
ORDERS = {
    "day-first": ("%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y-%m-%d",),
}


def read_dates(texts: list[str], column: str, order: str | None) -> list[date | None]:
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
        dates.append(_date(text, (*PLAIN, *ORDERS[order])))
        if dates[-1] is None:
            break
    return dates


def _date(text: str, spellings: tuple[str, ...]) -> date | None:
    packed = re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)
    parts = "-".join(packed.groups() if packed else re.findall(r"\d+|[^\W\d]+", text))
    for spelling in spellings:
        with suppress(ValueError):
            return datetime.strptime(parts, spelling).date()
    return None
