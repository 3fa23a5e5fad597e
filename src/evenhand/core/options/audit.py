"""The options of `audit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from evenhand.core.errors import EvenhandError, listing, quoted
from evenhand.core.options import parsers
from evenhand.core.options.base import option
from evenhand.core.options.parsers import name_key
from evenhand.core.options.predictions import ScoreOptions, as_tuple

MOST_RULES = 8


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
    compare: str | tuple[str, ...] | None = option(
        parsers.several(parsers.text),
        "LIST",
        "Other scores, such as current practice or a challenger, to set beside the first at the same capacity.",
        repeats="commas",
    )
    metric: tuple[str, ...] = option(
        parsers.names, "LIST", "What gets a verdict; by default every question that the columns allow.", (), "commas"
    )
    title: str | None = option(parsers.text, "TEXT", "The report's title.")
    label: Mapping[str, str] = option(
        parsers.labels, "COL=TEXT", "A name for a coded column, or with COL:V=TEXT for one of its values.", {}, "items"
    )
    youden_slack: float = option(
        parsers.share, "X", "How far below the best Youden J the search for a fairer threshold may go.", 0.02
    )

    # Those of `metric` that are the caller's functions. A plan keeps only their names.
    functions: tuple[str, ...] = ()

    @classmethod
    def parsed(cls, given: Mapping[str, Any], planned: Mapping[str, Any] | None = None) -> Self:
        planned = dict(planned or {})
        if (functions := planned.pop("functions", None)) and given.get("metric") is None:
            raise EvenhandError(
                f"The plan judges {listing(parsers.names(functions))}, but cannot hold a function. In Python give it "
                "again, as metric={name: function}; or name other metrics with --metric."
            )
        return super().parsed(given, planned)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"functions": self.functions} if self.functions else {})

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *as_tuple(self.decision), *as_tuple(self.compare))

    def label_of(self, column: str) -> str:
        return next((label for key, label in self.label.items() if name_key(key) == name_key(column)), column)

    @cached_property
    def value_labels(self) -> dict[tuple[str, str], str]:
        """By column and value. A column's own name may hold a colon."""
        columns, labels = {name_key(column) for column in self.columns()}, {}
        for key, label in self.label.items():
            splits = ((key[:at], key[at + 1 :]) for at, letter in enumerate(key) if letter == ":")
            if name_key(key) not in columns:
                if (split := next((split for split in splits if name_key(split[0]) in columns), None)) is None:
                    raise EvenhandError(f"--label names {quoted(key)}, but the columns are {listing(self.columns())}.")
                labels[split] = label
        return labels

    @classmethod
    def still_planned(cls, planned: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        planned = super().still_planned(planned, given)
        columns = tuple(map(name_key, cls(**planned | dict(given)).columns()))
        labels = {key: text for key, text in planned.get("label", {}).items() if name_key(key).startswith(columns)}
        return planned | {"label": labels}

    def check(self) -> None:
        self.check_rules(MOST_RULES)
        if self.value_labels is not None and len(set(map(self.label_of, self.protected))) < len(self.protected):
            raise EvenhandError("--label gives two protected columns one name.")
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
