"""A mitigation's figures, indexed the way that its reports look them up."""

from evenhand.core.options.goals import Goal
from evenhand.inference.results import Evaluation, Group
from evenhand.jobs.mitigate.result import CandidateResult, Findings, MitigateResult
from evenhand.metrics.grouping import Values

_OBJECTIVES = {"net_benefit": "Net benefit"}


class View:
    """Either the exact figures or the shared ones."""

    def __init__(self, result: MitigateResult, findings: Findings) -> None:
        self.result, self.findings, self.options = result, findings, result.options
        self.candidates = findings.candidates
        self._exact = {each.id: each for each in result.exact.candidates}
        self.chosen, self.unmitigated = self.candidates[result.chosen], self.candidates[result.unmitigated]
        self.goals, self.objective = self.options.goals, self.options.objective
        self.labels = {**findings.after.labels, **_OBJECTIVES}
        self.unit = "records" if result.clustered else "people"
        # The metrics that the goals are about.
        self.metrics = list(dict.fromkeys(name for goal in self.goals for name in goal.metrics))

    @property
    def changes_nothing(self) -> bool:
        return self.chosen is self.unmitigated

    @property
    def front(self) -> list[CandidateResult]:
        """From the best objective to the fairest, with the chosen one even where it is not on the front."""
        listed = [each for each in self.candidates if each.on_front or each is self.chosen]
        return sorted(listed, key=self.shortfall)

    def shortfall(self, candidate: CandidateResult) -> float:
        """Sorts the best objective first, by the exact figures: rounding would shuffle the front."""
        return -(self._exact[candidate.id].validation[self.objective].value or 0)

    @property
    def references(self) -> list[CandidateResult]:
        return [each for each in self.candidates if each.id.startswith("all-columns")]

    def goal_label(self, goal: Goal) -> str:
        if goal.kind == "dir":
            return "Disparate impact ratio"
        metric = "Equalized odds" if len(goal.metrics) > 1 else self.labels[goal.metrics[0]]
        return f"Lowest {lower_first(metric)}" if goal.kind == "floor" else f"{metric} {goal.kind}"


def lower_first(label: str) -> str:
    return label[0].lower() + label[1:] if label[1:2].islower() else label


def by_group(evaluation: Evaluation) -> dict[tuple[tuple[str, ...], Values], Group]:
    return {(group.attributes, group.values): group for group in evaluation.groups}
