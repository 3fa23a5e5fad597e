"""The options of `audit`."""

from dataclasses import dataclass

from evenhand.core.errors import EvenhandError
from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.predictions import ScoreOptions


@dataclass(frozen=True, kw_only=True)
class AuditOptions(ScoreOptions):
    command = "audit"
    alternatives = (("threshold", "capacity", "decision"), ("score", "decision"))

    decision: str | None = option(parsers.text, "COL", "The model's decision, in place of a score.")
    selected: str | tuple[str, ...] | None = option(
        parsers.one_or_more,
        "LIST",
        "The decisions that predict the positive outcome, where the two columns' labels differ.",
        repeats="items",
    )
    compare: str | None = option(
        parsers.text, "COL", "A second score, such as current practice, to set beside the first at the same capacity."
    )
    metric: tuple[str, ...] = option(
        parsers.names,
        "LIST",
        "What gets a verdict: tpr,fpr by default, or favourable_ratio without outcomes or without predictions.",
        (),
        "commas",
    )
    tolerance: float = option(parsers.share, "X", "The largest difference that does not count as a gap.", 0.05)
    youden_slack: float = option(
        parsers.share, "X", "How far below the best Youden J the search for a fairer threshold may go.", 0.02
    )

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *filter(None, [self.decision, self.compare]))

    def check(self) -> None:
        if not self.protected:
            raise EvenhandError("Name the columns whose groups to compare, such as --protected race,sex")
        if not (self.outcome or self.score or self.decision):
            raise EvenhandError("There is nothing to audit. Name --outcome, and --score or --decision.")
        has_rule = self.threshold is not None or self.capacity is not None
        if has_rule and not self.score:
            raise EvenhandError("A threshold or a capacity cuts a score. Name its column with --score.")
        if self.score and not self.outcome and not has_rule:
            raise EvenhandError("Without --outcome no threshold can be chosen. Give --threshold or --capacity.")
        if self.compare and not (self.outcome and (self.score or self.decision)):
            raise EvenhandError("--compare sets two predictions against outcomes. Name --outcome and --score.")
        if self.selected is not None and not self.decision:
            raise EvenhandError("--selected is a value of the decision column. Name that column with --decision.")
