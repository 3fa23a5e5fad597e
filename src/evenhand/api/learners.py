"""The options of a job that takes learners, which in Python may be objects as well as names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from evenhand.api.keywords import parse_call
from evenhand.core.options.training import LearnerOptions
from evenhand.learn.learners import Learner, learners_of

WithLearners = TypeVar("WithLearners", bound=LearnerOptions)


def parse_training_call(
    kind: type[WithLearners], arguments: Mapping[str, Any]
) -> tuple[Any, WithLearners, tuple[Learner, ...]]:
    """Return what `parse_call` does, and the learners."""
    typed = (learners := arguments.get("learners")) is None or isinstance(learners, str)
    asked: Any = learners if typed else _listed(learners)
    data, parsed = parse_call(kind, {**arguments, "learners": asked if typed else list(map(repr, asked))})
    chosen = learners_of(parsed.learners if typed else asked, parsed.trees)
    return data, replace(parsed, learners=tuple(learner.name for learner in chosen)), chosen


def _listed(learners: Any) -> Sequence[Any] | Mapping[str, Any]:
    """Pipelines and ensembles can be iterated over, but each is one learner."""
    if isinstance(learners, Mapping):
        return learners
    return list(learners) if isinstance(learners, Iterable) and not hasattr(learners, "fit") else [learners]
