"""Doing nothing: what every fix is compared with."""

from dataclasses import replace

from evenhand.remedies.search import Candidate, Proposal, Remedy, Search
from evenhand.store.rules import OneThreshold


def propose(search: Search) -> Proposal:
    candidates = [Candidate(each, OneThreshold(search.usual_threshold(each))) for each in search.unmitigated]
    if search.options.score or search.inputs.names == search.features.every.names:
        return Proposal(candidates)
    problem = search.problem(search.split.train)

    def objective(index: int) -> float:
        ranking = problem.ranking(search.unmitigated[index].score)
        return float(problem.objective.metric(ranking.at(search.usual_threshold(search.unmitigated[index]))))

    best = search.learners[max(range(len(candidates)), key=objective)]
    [every_column] = search.cross_fit([best], search.features.every)
    reference = replace(search.cut(every_column), for_reference=True)
    return Proposal([*candidates, reference])


REMEDY = Remedy("Applies no remedy: its one threshold is set with no regard to the goal.", propose, order=0)
