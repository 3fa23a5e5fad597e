"""The options of the jobs that train a model."""

from dataclasses import dataclass

from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.cohort import CohortOptions


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(CohortOptions):
    features: tuple[str, ...] = option(parsers.names, "LIST", "The model's inputs; by default the rest.", (), "commas")
    drop: tuple[str, ...] = option(parsers.names, "LIST", "Columns that the model must not use.", (), "commas")
    seed: int = option(parsers.whole(0), "N", "The same seed gives the same result.", 0)
    jobs: int | None = option(parsers.whole(1, 4096), "N", "Cores to use; by default all.")

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *self.features, *self.drop)
