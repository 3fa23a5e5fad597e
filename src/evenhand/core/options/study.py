"""The options of `study`."""

from dataclasses import dataclass

from evenhand.core.errors import EvenhandError
from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.training import TrainingOptions


@dataclass(frozen=True, kw_only=True)
class StudyOptions(TrainingOptions):
    command = "study"

    learners: tuple[str, ...] = option(
        parsers.names,
        "LIST",
        "Some of logistic, forest and xgboost; by default all three.",
        ("logistic", "forest", "xgboost"),
        "commas",
    )
    folds: int = option(parsers.whole(2, 100), "N", "Folds of the cross-validation on the training rows.", 10)
    trees: int = option(parsers.whole(1, 10_000), "N", "Trees in the forest and in XGBoost.", 100)
    test_share: float = option(parsers.share, "X", "The share of people held out, where --test is not given.", 0.2)
    youden_slack: float = option(
        parsers.share, "X", "How far below the best Youden J the search for a fairer threshold may go.", 0.02
    )

    def check(self) -> None:
        if not self.outcome:
            raise EvenhandError("Name the column that the models should predict, with --outcome.")
        if not self.protected:
            raise EvenhandError("Name the columns whose groups to compare, such as --protected race,sex")
        if not self.learners:
            raise EvenhandError("--learners names no learner. Choose from logistic, forest and xgboost.")
