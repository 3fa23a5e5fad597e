"""An audit's explanations, and its second score, as tidy polars frames."""

from collections.abc import Iterable

import polars as pl

from evenhand.api.tables import tidy_frame, who
from evenhand.inference.explanations import Explanation
from evenhand.jobs.audit.compare import SecondScore


def why_frame(explanations: Iterable[Explanation]) -> pl.DataFrame:
    rows = (
        (*who(each.attributes, each.values), each.metric, name, *interval, name in each.reasons)
        for each in explanations
        for name, interval in each.parts.items()
    )
    return tidy_frame(rows, "protected group metric part", "value low high", is_reason=pl.Boolean)


def second_score_frame(second: SecondScore | None) -> pl.DataFrame:
    rows = (
        (*who(group.attributes, group.values), name, paired.first, paired.second, *paired.difference)
        for group in (second.exact if second else ())
        for name, paired in group.metrics.items()
    )
    return tidy_frame(rows, "protected group metric", "first second difference low high")
