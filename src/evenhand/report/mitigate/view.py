"""A mitigation's result, indexed the way that its reports look things up."""

from evenhand.core.options.goals import Goal
from evenhand.inference.criteria import judgeable
from evenhand.jobs.mitigate.result import CandidateResult, MitigateResult
from evenhand.metrics.definitions import lower_first, metrics_for
from evenhand.report.findings import FindingWords


class MitigationView:
    def __init__(self, result: MitigateResult) -> None:
        self.result, self.options, self.confirmation = result, result.options, result.confirmation
        self.candidates = [candidate for candidate in result.candidates if candidate.validation]
        self.chosen, self.unmitigated = result.candidates[result.chosen], result.candidates[result.unmitigated]
        self.changes_nothing = self.chosen is self.unmitigated
        self.goals, self.objective = self.options.goals, self.options.objective
        self.labels = {**result.after.test.labels, "net_benefit": "Net benefit"}
        self.unit = "records" if result.person else "people"
        self.words = FindingWords(judgeable(metrics_for(result.setting), True), result.criteria, self.unit)
        self.goal_metrics = list(dict.fromkeys(name for goal in self.goals for name in goal.metrics))
        self.references = [candidate for candidate in self.candidates if candidate.id.startswith("all-columns")]
        self.confidence = f"{100 * self.options.confidence:g}%"
        # From the best objective to the fairest, with the chosen one even where it is not on the front.
        self.front = sorted((c for c in self.candidates if c.on_front or c is self.chosen), key=self.shortfall)

    def shortfall(self, candidate: CandidateResult) -> float:
        return -(candidate.validation[self.objective].value or 0)

    def goal_label(self, goal: Goal) -> str:
        if goal.kind == "dir":
            return "Disparate impact ratio"
        metric = "Equalized odds" if len(goal.metrics) > 1 else self.labels[goal.metrics[0]]
        return f"Lowest {lower_first(metric)}" if goal.kind == "floor" else f"{metric} {goal.kind}"
