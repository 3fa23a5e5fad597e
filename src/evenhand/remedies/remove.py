"""Leaves out the protected columns and their proxies."""

from evenhand.core.errors import listing
from evenhand.learn.fit import Fit
from evenhand.learn.learners import built_in
from evenhand.learn.proxies import importances, related_features
from evenhand.remedies.search import Proposal, Remedy, Search


def propose(search: Search) -> Proposal:
    removed = set(search.inputs.names) - set(search.features.inputs.names) | _proxies(search)
    left = search.inputs.without(removed)
    if not removed or not left.columns:
        found = "every column to be a proxy" if removed else "no proxy"
        return Proposal(notes=[f"The remedy remove found {found}, and was not tried."])
    candidates = [search.cut(each) for each in search.cross_fit(search.learners, left)]
    return Proposal(candidates, [f"The remedy remove leaves out {listing(sorted(removed), 30)}."])


def _proxies(search: Search) -> set[str]:
    """Importance is that of the first fold's boosted trees, which the search has usually fitted already."""
    cohort, (rows, weight) = search.cohort, search.as_they_are(search.folds[0].train)
    fit = Fit(
        learner=built_in("xgboost"),
        features=search.inputs,
        target=search.sample.outcome,
        classes=2,
        train=rows,
        weight=weight,
        seed=search.options.seed,
        keep_predictor=True,
    )
    importance = importances(search.fitter.fit([fit])[0].predictor)
    return {
        proxy.column
        for attribute in cohort.attributes
        for proxy in related_features(importance, search.inputs, attribute.codes, search.split.train, cohort.weight)
    }


REMEDY = Remedy("Trains without the important columns that are related to a protected one.", propose, 20, trains=True)
