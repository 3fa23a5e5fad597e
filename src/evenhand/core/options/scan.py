"""The options of `scan`."""

from dataclasses import dataclass

from evenhand.core.errors import EvenhandError
from evenhand.core.options.predictions import ScoreOptions
from evenhand.core.options.training import TrainingOptions


@dataclass(frozen=True, kw_only=True)
class ScanOptions(TrainingOptions, ScoreOptions):
    command = "scan"

    def check(self) -> None:
        self.check_rules(most=1)
        if not self.outcome:
            raise EvenhandError("A scan sets scores against what really happened. Name that column with --outcome.")
        if self.intersect and len(self.protected) < 2:
            raise EvenhandError("--intersect crosses the protected columns. Name two or more with --protected.")
