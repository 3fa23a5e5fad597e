"""The options of `study`."""

from dataclasses import dataclass

from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.cohort import LimitOptions
from evenhand.core.options.training import LearnerOptions


@dataclass(frozen=True, kw_only=True)
class StudyOptions(LimitOptions, LearnerOptions):
    command = "study"

    folds: int = option(parsers.whole(2, 100), "N", "Folds of the training rows, for validation.", 10)
    test_share: float = option(parsers.share, "20%", "The share of the people to test on, without --test.", 0.2)
    youden_slack: float = option(
        parsers.share, "X", "How far below the best Youden J the search for a fairer threshold may go.", 0.02
    )
