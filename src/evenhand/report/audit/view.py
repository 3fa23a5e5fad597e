"""An audit's figures, indexed the way that its reports look them up."""

from collections import defaultdict
from functools import cached_property

from evenhand.inference.explanations import Explanation
from evenhand.inference.results import Comparison, Group, Judgement, Verdict
from evenhand.jobs.audit.result import AuditResult, Figures
from evenhand.metrics.definitions import Rate, metrics_for
from evenhand.metrics.grouping import Values

Judged = tuple[Comparison, Judgement]


class View:
    """Either the exact figures or the shared ones."""

    def __init__(self, result: AuditResult, figures: Figures) -> None:
        self.result, self.figures, self.evaluation = result, figures, figures.evaluation
        self.metrics = {metric.name: metric for metric in metrics_for(result.setting)}
        self.is_shared = figures is result.shared
        self.rounded = self.is_shared and bool(self.evaluation.hidden)
        self.unit = "records" if result.options.cluster else "people"
        self.partitions: dict[tuple[str, ...], list[Group]] = defaultdict(list)
        for group in self.evaluation.groups[1:]:
            self.partitions[group.attributes].append(group)
        self._groups = {(group.attributes, group.values): group for group in self.evaluation.groups}
        self.references = {each.attributes: each.reference for each in self.evaluation.comparisons}
        self.judged: list[Judged] = [
            (each, each.judgement)
            for each in self.evaluation.comparisons
            if each.judgement and each.metric in result.criteria.judged
        ]

    @cached_property
    def why(self) -> dict[tuple[tuple[str, ...], Values, str], Explanation]:
        found = self.result.why.shared if self.is_shared else self.result.why.exact
        return {(each.attributes, each.values, each.metric): each for each in found}

    def group(self, attributes: tuple[str, ...], values: Values) -> Group:
        return self._groups[attributes, values]

    def with_verdict(self, verdict: Verdict) -> list[Judged]:
        """A group's stay together. Groups that are worse off come first, the largest in people at the top."""
        found = [each for each in self.judged if each[1].verdict == verdict]
        urgent = sorted(found, key=lambda each: (not each[1].worse_off, -(each[1].rows_affected or 0)))
        place = {key: index for index, key in enumerate(dict.fromkeys((c.attributes, c.values) for c, _ in urgent))}
        return sorted(found, key=lambda each: place[each[0].attributes, each[0].values])

    def judged_on(self, metric: str, attributes: tuple[str, ...] | None = None) -> list[Judged]:
        return [each for each in self.judged if each[0].metric == metric and attributes in (None, each[0].attributes)]

    def is_rate(self, metric: str) -> bool:
        return isinstance(self.metrics[metric], Rate)

    def is_share(self, metric: str) -> bool:
        return self.metrics[metric].scale == "share"
