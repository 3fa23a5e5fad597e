"""Any scikit-learn classifier as a learner, and the learners that a user asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar
from uuid import uuid4

import numpy as np
from scipy import sparse

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError, quoted
from evenhand.learn.encoding import Matrix
from evenhand.learn.learners import TREES, Examples, Learner, built_in
from evenhand.learn.models import from_logits
from evenhand.learn.sampling import weighted_resample


def learners_of(asked: Iterable[Any] | Mapping[str, Any], trees: int = TREES) -> tuple[Learner, ...]:
    """From built-in names and scikit-learn classifiers, or from a mapping that names each of them."""
    named = asked.items() if isinstance(asked, Mapping) else [(None, each) for each in asked]
    learners: dict[str, Learner] = {}
    for given, each in named:
        learner = built_in(each, trees) if isinstance(each, str) else from_classifier(each)
        name = learner.name if given is None else str(given)
        name = f"{name} {len(learners) + 1}" if name in learners else name
        learners[name] = replace(learner, name=name)
    return tuple(learners.values())


def from_classifier(classifier: Any) -> Learner:
    """The classifier is cloned for each fit, and given the encoded matrix."""
    if isinstance(classifier, type) or not all(hasattr(classifier, name) for name in ("fit", "predict", "get_params")):
        raise EvenhandError(f"A learner is a name or a scikit-learn classifier, not {quoted(classifier)}.")
    from sklearn.base import is_regressor

    if is_regressor(classifier):
        raise EvenhandError(f"{type(classifier).__name__} is a regressor. A learner must be a classifier.")
    # Nothing shows whether a user's code has changed since an earlier run, so its fits last for this run only.
    return Learner(type(classifier).__name__, partial(_train, classifier), uuid4().hex, built_in=False)


@dataclass(frozen=True, eq=False)
class Classifier:
    file_name: ClassVar[str] = ""
    fitted: Any
    classes: int

    def scores(self, matrix: Matrix) -> Floats:
        matrix, scores = _dense(matrix), np.zeros((matrix.shape[0], self.classes))
        scores[:, self.fitted.classes_] = own_chances(self.fitted, matrix)
        if not np.isfinite(scores).all():
            raise EvenhandError(f"{type(self.fitted).__name__} gave scores that are not numbers. Check its settings.")
        return scores

    def to_bytes(self) -> bytes:
        raise EvenhandError(f"A {type(self.fitted).__name__} could only be saved as a pickle. Use a built-in learner.")


def own_chances(fitted: Any, rows: Any) -> Floats:
    """[row, class], in the order of its `classes_`, by the best means that the classifier has."""
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(rows)
    if hasattr(fitted, "decision_function"):
        return from_logits(np.asarray(fitted.decision_function(rows)))
    return np.asarray(fitted.predict(rows))[:, None] == fitted.classes_


def _train(classifier: Any, examples: Examples) -> Classifier:
    from sklearn.base import clone

    fresh = clone(classifier)
    for name, value in fresh.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            fresh.set_params(**{name: examples.seed})
        elif name.rpartition("__")[2] == "n_jobs" and value is not None:
            fresh.set_params(**{name: 1})
    matrix, target = _dense(examples.matrix), examples.target
    if examples.weight is None:
        fresh.fit(matrix, target)
    elif keyword := weight_keyword(fresh):
        fresh.fit(matrix, target, **{keyword: examples.weight})
    else:
        drawn = weighted_resample(examples.weight, examples.seed)
        fresh.fit(matrix[drawn], target[drawn])
    return Classifier(fresh, examples.classes)


def weight_keyword(classifier: Any) -> str | None:
    from sklearn import get_config
    from sklearn.utils.validation import has_fit_parameter

    if hasattr(classifier, "steps") and not get_config()["enable_metadata_routing"]:
        name, last = classifier.steps[-1]
        return (keyword := weight_keyword(last)) and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(classifier, "sample_weight") else None


def _dense(matrix: Matrix) -> Floats:
    """Many classifiers take no sparse input, and some read it differently."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix
