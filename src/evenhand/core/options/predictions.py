"""The options that name an existing model's predictions and turn its scores into decisions."""

from dataclasses import dataclass
from typing import ClassVar

from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.cohort import CohortOptions


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(CohortOptions):
    score: tuple[str, ...] = option(
        parsers.names,
        "COL",
        "The model's score, higher for the positive outcome; or one column per class, named after the classes.",
        (),
        "commas",
    )
    threshold: float | None = option(parsers.number, "T", "Select scores of T or more; by default Youden's threshold.")
    capacity: float | None = option(parsers.share, "10%", "Select the highest scores, up to this share of the rows.")

    alternatives: ClassVar[tuple[tuple[str, ...], ...]] = (("threshold", "capacity"),)

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *self.score)
