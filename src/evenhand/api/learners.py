"""The options of a job that takes learners, which in Python may be objects as well as names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from evenhand.api.keywords import Plan, parse_options
from evenhand.core.options.training import LearnerOptions
from evenhand.learn.learners import Learner, learners_of

WithLearners = TypeVar("WithLearners", bound=LearnerOptions)


def options_and_learners(
    kind: type[WithLearners], given: Mapping[str, Any], learners: Any, plan: Plan
) -> tuple[WithLearners, tuple[Learner, ...]]:
    typed = learners is None or isinstance(learners, str)
    asked = learners if typed else _listed(learners)
    parsed = parse_options(kind, {**given, "learners": asked if typed else list(map(repr, asked))}, plan)
    chosen = learners_of(parsed.learners if typed else asked, parsed.trees)
    return replace(parsed, learners=tuple(learner.name for learner in chosen)), chosen


def _listed(learners: Any) -> Sequence[Any] | Mapping[str, Any]:
    """Pipelines and ensembles can be iterated over, but each is one learner."""
    if isinstance(learners, Mapping):
        return learners
    return list(learners) if isinstance(learners, Iterable) and not hasattr(learners, "fit") else [learners]
