"""The rule that turns an existing model's scores into the decisions that are judged."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.options.predictions import ScoreOptions
from evenhand.inference.measurement import Decide
from evenhand.metrics.ranking import Ranking
from evenhand.metrics.tally import Tally
from evenhand.policy.rules import Threshold, capacity_threshold, likeliest
from evenhand.policy.youden import youden_threshold

RuleSource = Literal["given", "capacity", "youden", "likeliest", "decision", "none"]


@dataclass(frozen=True)
class AppliedRule:
    source: RuleSource
    threshold: float | None = None
    capacity: float | None = None


def rule_for(tally: Tally, options: ScoreOptions) -> tuple[AppliedRule, Decide | None]:
    if tally.score is None:
        return AppliedRule("none" if tally.decision is None else "decision"), None
    if options.threshold is not None:
        commonest = int(np.bincount(tally.outcome, tally.weight).argmax()) if tally.score.ndim > 1 else 0
        return AppliedRule("given", options.threshold), Threshold(options.threshold, commonest)
    if tally.score.ndim == 1:
        rule, threshold = cut_for(Ranking.of_tally(tally, tally.score), options)
        return rule, Threshold(threshold)
    if options.capacity is not None:
        raise EvenhandError("A capacity needs one outcome to select for. Name it with --positive.")
    return AppliedRule("likeliest"), likeliest


def cut_for(ranking: Ranking, options: ScoreOptions) -> tuple[AppliedRule, float]:
    """The rule for one score per row, and its threshold."""
    if options.threshold is not None:
        return AppliedRule("given", options.threshold), options.threshold
    if options.capacity is not None:
        threshold = capacity_threshold(ranking, options.capacity)
        return AppliedRule("capacity", threshold, options.capacity), threshold
    if not (ranking.positives and ranking.negatives):
        raise EvenhandError(
            f"Every row has the same {quoted(options.outcome)}, so no threshold can be chosen. "
            "Give --threshold or --capacity."
        )
    threshold = youden_threshold(ranking)
    return AppliedRule("youden", threshold), threshold
