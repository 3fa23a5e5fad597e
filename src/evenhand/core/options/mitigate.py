"""The options of `mitigate`."""

from dataclasses import dataclass
from typing import Any

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.cohort import LimitOptions
from evenhand.core.options.goals import Goal, goals, parse_goal
from evenhand.core.options.networks import NetworkOptions
from evenhand.core.options.sequences import SequenceOptions
from evenhand.core.options.training import LearnerOptions

OBJECTIVES = ("balanced_accuracy", "accuracy", "f1", "tpr", "net_benefit", "auc")
# Each allows all that those before it allow.
ATTRIBUTE_USES = ("training", "inferred", "direct")


def confidence(value: Any) -> float:
    if not 0.5 <= (parsed := parsers.number(value)) <= 0.9999:
        raise ValueError(f"takes a probability from 0.5 to 0.9999, such as 0.9, not {quoted(value)}")
    return parsed


@dataclass(frozen=True, kw_only=True)
class MitigateOptions(NetworkOptions, SequenceOptions, LearnerOptions, LimitOptions):
    command = "mitigate"
    alternatives = (("threshold", "capacity"),)

    goal: tuple[str, ...] = option(
        goals,
        "GOAL",
        "Such as 'tpr_gap<=0.05', 'odds_gap<=0.05', 'favourable_ratio>=0.8', 'dir=0.8..1.2' or 'min_tpr>=0.7'. "
        "It may be repeated, and holds for each protected column.",
        (),
        "commas",
    )
    score: str | None = option(parsers.text, "COL", "An existing model's score. Only the rule is then fitted.")
    maximize: str | None = option(
        parsers.one_of(*OBJECTIVES),
        "METRIC",
        f"One of {', '.join(OBJECTIVES)}; by default balanced_accuracy, or tpr under a capacity.",
    )
    capacity: float | None = option(parsers.share, "10%", "Every candidate selects up to this share of the rows.")
    threshold: float | None = option(
        parsers.threshold,
        "T",
        "The threshold in use, which fixes are compared with; by default the best. "
        "For net_benefit, also the risk at which selecting somebody starts to pay.",
    )
    remedies: tuple[str, ...] = option(
        parsers.names, "LIST", "By default the quick ones that apply; all adds multitask.", (), "commas"
    )
    attribute_use: str = option(
        parsers.one_of(*ATTRIBUTE_USES),
        "USE",
        "What the saved model may do with the protected columns: see them in training only, use an inferred "
        "estimate of them, or read them direct.",
        "inferred",
    )
    confidence: float = option(confidence, "P", "How sure the choice must be to meet the goal on new data.", 0.9)
    confirm: bool = option(
        parsers.flag, "", "Tighten the choice until the test rows have an 80% chance of confirming it.", False
    )
    choose: str | None = option(parsers.text, "ID", "Take this candidate in place of the best one.")
    test_share: float = option(parsers.share, "25%", "The share of the people to test on, without --test.", 0.25)
    folds: int = option(parsers.whole(2, 100), "N", "Folds of the training rows, for validation.", 5)

    @property
    def goals(self) -> tuple[Goal, ...]:
        return tuple(map(parse_goal, self.goal))

    @property
    def objective(self) -> str:
        return self.maximize or ("tpr" if self.capacity else "balanced_accuracy")

    def roles(self) -> tuple[str, ...]:
        return tuple(name for name in super().roles() if name != self.id)

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *([self.score] if self.score else []), *self.also_predict, *self.window_columns())

    def check(self) -> None:
        super().check()
        if not self.goal:
            raise EvenhandError("Say what would be fair enough, such as --goal 'tpr_gap<=0.05'")
        self.check_sequences()
        if self.id and self.score:
            raise EvenhandError("--id builds a new model's inputs, and --score mends a given score. Leave one out.")
        self.check_networks({"multitask", "all"} & {name.casefold() for name in self.remedies} != set())
        if self.objective == "tpr" and not self.capacity:
            raise EvenhandError(
                "Selecting everybody gives the highest tpr. Add --capacity, or maximize another metric."
            )
        is_risk = self.objective == "net_benefit" or not self.score
        if is_risk and self.threshold is not None and not 0 < self.threshold < 1:
            raise EvenhandError("--threshold is a risk here, so it must lie between 0 and 1.")
