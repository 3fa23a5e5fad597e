"""A fairness goal, as it is typed and as it is understood."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.core.errors import listing, quoted, suggestion
from evenhand.core.options import parsers

# The metrics that a decision rule can move.
GOAL_METRICS = (
    "selection_rate", "favourable_rate", "tpr", "fpr", "fnr", "tnr", "ppv", "npv", "accuracy", "balanced_accuracy",
    "f1", "precision_weighted", "recall_weighted", "f1_weighted",
)  # fmt: skip
Kind = Literal["gap", "ratio", "dir", "floor"]
_NAMES: dict[str, tuple[Kind, tuple[str, ...]]] = {
    **{f"{metric}_gap": ("gap", (metric,)) for metric in GOAL_METRICS},
    **{f"min_{metric}": ("floor", (metric,)) for metric in GOAL_METRICS if metric not in ("fpr", "fnr")},
    "odds_gap": ("gap", ("tpr", "fpr")),
    "selection_ratio": ("ratio", ("selection_rate",)),
    "favourable_ratio": ("ratio", ("favourable_rate",)),
    "dir": ("dir", ("selection_rate",)),
}
_FORMS = {"gap": "<=0.05", "ratio": ">=0.8", "floor": ">=0.7", "dir": "=0.8..1.2"}
_EXAMPLES = ("tpr_gap<=0.05", "odds_gap<=0.05", "favourable_ratio>=0.8", "dir=0.8..1.2", "min_tpr>=0.7")


@dataclass(frozen=True)
class Goal:
    """Limits on a difference between two groups (`gap`), on their ratio, or on each group's own rate (`floor`)."""

    name: str
    kind: Kind
    metrics: tuple[str, ...]
    least: float = float("-inf")
    most: float = float("inf")

    @classmethod
    def named(cls, name: str) -> "Goal":
        """Without limits, to be measured only."""
        return cls(name, *_NAMES[name])

    def __str__(self) -> str:
        least, most = (repr(limit).removesuffix(".0") for limit in (self.least, self.most))
        return self.name + {"gap": f"<={most}", "dir": f"={least}..{most}"}.get(self.kind, f">={least}")


def parse_goal(text: str) -> Goal:
    """Raises `ValueError` with the end of a sentence that starts with the option's name."""
    typed = re.sub(r"\s", "", text.casefold()).replace("\u2264", "<=").replace("\u2265", ">=")
    name, sign, limits = re.split(r"([<>]=?|=|$)", typed, maxsplit=1)
    if name not in _NAMES:
        raise ValueError(f"has no {quoted(name)}.{suggestion(name, _NAMES)} Goals look like {listing(_EXAMPLES)}")
    kind, metrics = _NAMES[name]
    ends = limits.split("..")
    if sign[:1] != _FORMS[kind][0] or len(ends) != 1 + (kind == "dir") or not all(ends):
        raise ValueError(f"is written as {quoted(name + _FORMS[kind])}, in quotes, not as {quoted(text)}")
    numbers = [parsers.number(end) for end in ends]
    if kind == "dir":
        if not 0 < numbers[0] <= 1 <= numbers[1]:
            raise ValueError(f"{quoted(text)} needs a range around 1, such as dir=0.8..1.2")
        return Goal(name, kind, metrics, *numbers)
    if not 0 <= numbers[0] <= 1:
        raise ValueError(f"{quoted(text)} needs a limit from 0 to 1, such as {name}{_FORMS[kind]}")
    return Goal(name, kind, metrics, **{"most" if kind == "gap" else "least": numbers[0]})


def goals(value: Any) -> tuple[str, ...]:
    parsed = list(dict.fromkeys(parse_goal(text) for text in parsers.names(value)))
    names = [goal.name for goal in parsed]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"sets two limits on {twice[0]}. Keep one")
    return tuple(map(str, parsed))
