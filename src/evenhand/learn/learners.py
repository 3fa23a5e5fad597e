"""The built-in learners. To add one, write its function here and name it in `BUILT_IN`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.core.errors import EvenhandError, listing, quoted, suggestion
from evenhand.learn.encoding import Matrix
from evenhand.learn.features import digest
from evenhand.learn.models import Linear, Model, Trees

TREES = 100


@dataclass(frozen=True, eq=False)
class Examples:
    """What a learner learns from. Every class from 0 to `classes - 1` occurs, and a weight counts as that many rows."""

    matrix: Matrix
    target: Ints
    classes: int
    weight: Floats | None
    seed: int

    @property
    def size(self) -> int:
        return len(self.target) if self.weight is None else round(self.weight.sum())


@dataclass(frozen=True, eq=False)
class Learner:
    """`train` uses one core: fits run side by side, and so give the same result however many cores there are."""

    name: str
    train: Callable[[Examples], Model]
    identity: str  # Differs whenever the same examples could give another model.
    built_in: bool = True


def logistic(examples: Examples, trees: int) -> Model:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(max_iter=1000).fit(examples.matrix.astype(float), examples.target, examples.weight)
    return Linear(fitted.coef_, fitted.intercept_)


def forest(examples: Examples, trees: int) -> Model:
    """One round of parallel, unshrunk trees on squared error, so that each leaf holds its classes' shares."""
    settings = {
        "objective": "reg:squarederror",
        "num_parallel_tree": trees,
        "eta": 1,
        "lambda": 0,
        "max_depth": 20,
        "subsample": 0.632,  # The share of the rows that a bootstrap sample holds.
        # Near Breiman's square root of the columns, but never so few that one-hot columns crowd out the rest.
        "colsample_bynode": float(np.clip(1.5 / np.sqrt(examples.matrix.shape[1]), 0.15, 0.3)),
        "min_child_weight": float(np.clip(np.sqrt(examples.size) / 10, 1, 20)),
        "max_bin": 64,
    }
    label = examples.target if examples.classes == 2 else np.eye(examples.classes)[examples.target]
    return _grown(examples, label, settings, rounds=1)


def boosted(examples: Examples, trees: int) -> Model:
    several = {"objective": "multi:softprob", "num_class": examples.classes}
    settings = {
        **({"objective": "binary:logistic"} if examples.classes == 2 else several),
        "eta": 0.1,
        # Three levels up to 4,000 rows, where deeper trees overfit, and six from 16,000.
        "max_depth": int(np.clip(np.log2(examples.size) - 8, 3, 6)),
        "max_bin": 256,
    }
    return _grown(examples, examples.target, settings, rounds=trees)


def _grown(examples: Examples, label: Any, settings: dict[str, Any], rounds: int) -> Trees:
    import xgboost

    rows = xgboost.QuantileDMatrix(
        examples.matrix, label, weight=examples.weight, max_bin=settings["max_bin"], nthread=1
    )
    booster = xgboost.train({**settings, "nthread": 1, "seed": examples.seed}, rows, rounds, verbose_eval=False)
    return Trees(booster)


BUILT_IN: dict[str, Callable[..., Model]] = {"logistic": logistic, "forest": forest, "xgboost": boosted}


def built_in(name: str, trees: int = TREES) -> Learner:
    key = name.casefold()
    if key not in BUILT_IN:
        raise EvenhandError(
            f"There is no learner {quoted(name)}.{suggestion(name, BUILT_IN)} The choices are {listing(BUILT_IN)}."
        )
    return Learner(key, partial(BUILT_IN[key], trees=trees), digest(key, trees, code_digest()))


@cache
def code_digest() -> str:
    """The code behind a fit, so that none made before an upgrade is taken for one made after it."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    xgboost = [each.version for name in ("xgboost", "xgboost-cpu") for each in distributions(name=name)]
    return digest(version("evenhand"), version("scikit-learn"), xgboost, sources)
