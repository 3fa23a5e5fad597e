"""The options of `predict`."""

from dataclasses import dataclass

from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.cohort import FileOptions
from evenhand.core.options.sequences import date_order


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    command = "predict"

    score: str | None = option(parsers.text, "COL", "The score's column, where only a rule was saved.")
    capacity: float | None = option(parsers.share, "10%", "Cut these rows afresh, to select up to this share of them.")
    candidate: str | None = option(parsers.text, "ID", "Another point of the front, in place of the chosen one.")
    keep: tuple[str, ...] = option(parsers.names, "LIST", "Columns to copy to the output, such as an id.", (), "commas")
    dates: str | None = option(date_order, "ORDER", "How to read 03/04/24, if not as in training, such as day-first.")
    accept_shift: tuple[str, ...] = option(
        parsers.names, "COL", "Decide though this column has plainly changed since training.", (), "commas"
    )
