"""A classifier's out-of-fold chances, and the average of its folds' models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_array

from evenhand.core.arrays import Floats, Ints
from evenhand.core.errors import EvenhandError
from evenhand.learn.learners import class_proba
from evenhand.store.scorers import average

PRECOMPUTED = "precomputed"


def proba(classifier: Any, X: Any, classes: Any) -> Floats:
    """[row, class], in the order of `classes`. A class that the classifier never saw has no chance."""
    if isinstance(classifier, str):
        return _given_scores(X)
    found = class_proba(classifier, X)
    if not np.isin(classifier.classes_, classes).all():
        raise EvenhandError(f"The classifier was fitted to the classes {classifier.classes_}, but y has {classes}.")
    every = np.zeros((len(found), len(classes)))
    every[:, np.searchsorted(classes, classifier.classes_)] = found
    return every


def mean_chances(classifiers: Sequence[Any], X: Any, classes: Any) -> Floats:
    return average(proba(each, X, classes) for each in classifiers)


def held_out_chances(classifiers: Sequence[Any], X: Any, classes: Any, held_out: Sequence[Ints]) -> Floats:
    parts = [proba(each, _safe_indexing(X, rows), classes) for each, rows in zip(classifiers, held_out, strict=True)]
    return np.concatenate(parts)[np.argsort(np.concatenate(held_out))]


def _given_scores(X: Any) -> Floats:
    scores = check_array(X, dtype=np.float64)
    if scores.shape[1] != 1:
        raise EvenhandError(f'With estimator="{PRECOMPUTED}", X is one column of scores, not {scores.shape[1]}.')
    return np.hstack([scores, scores])  # It is the score of whichever class is the positive one.
