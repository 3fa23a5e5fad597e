"""The options that name an existing model's predictions and turn its scores into decisions."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from evenhand.core.errors import EvenhandError
from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.cohort import LimitOptions

T = TypeVar("T")
MEDIAN = "median"


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(LimitOptions):
    score: tuple[str, ...] = option(
        parsers.names,
        "COL",
        "The model's score, higher for the positive outcome; or one column per class, named after the classes.",
        (),
        "commas",
    )
    threshold: float | str | tuple[float, ...] | None = option(
        parsers.several(lambda value: MEDIAN if str(value).strip().casefold() == MEDIAN else parsers.threshold(value)),
        "T",
        "Select scores of T or more, or those above the median; by default Youden's threshold. An audit takes several.",
        repeats="commas",
    )
    capacity: float | tuple[float, ...] | None = option(
        parsers.several(parsers.share),
        "10%",
        "Select the highest scores, up to this share of the rows. An audit takes several.",
        repeats="commas",
    )

    alternatives: ClassVar[tuple[tuple[str, ...], ...]] = (("threshold", "capacity"),)

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *self.score)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return () if isinstance(self.threshold, str) else as_tuple(self.threshold)

    @property
    def capacities(self) -> tuple[float, ...]:
        return (0.5,) if self.threshold == MEDIAN else as_tuple(self.capacity)

    def check_rules(self, most: int) -> None:
        if MEDIAN in map(str, self.thresholds):
            raise EvenhandError("--threshold median stands alone. Audit the other thresholds in a run of their own.")
        for flag, given in {"--threshold": self.thresholds, "--capacity": self.capacities}.items():
            if len(given) > most:
                raise EvenhandError(f"{flag} has {len(given)} values, and {self.command} takes at most {most}.")


def as_tuple(value: T | tuple[T, ...] | None) -> tuple[T, ...]:
    return value if isinstance(value, tuple) else () if value is None else (value,)
