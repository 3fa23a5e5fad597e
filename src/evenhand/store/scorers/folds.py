"""The average of the folds' models. Their out-of-fold scores are those that the rule was fitted to."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evenhand.core.arrays import Floats
from evenhand.core.errors import EvenhandError
from evenhand.learn.classifiers import Classifier
from evenhand.learn.models import Trees
from evenhand.learn.predictor import Predictor
from evenhand.store.scorers import Batch, Chances, SavedScorer
from evenhand.store.scorers.column import ScoreColumn

# XGBoost's files end with the version that wrote them: three one-byte integers.
_WRITTEN_BY = re.compile(rb"version\[#L.{8}i(.)i(.)i.\}\Z", re.DOTALL)


def average(scores: Iterable[Floats]) -> Floats:
    first, *others = scores
    return sum(others, first) / (1 + len(others))


@dataclass(frozen=True, eq=False)
class FoldAverage:
    predictors: tuple[Predictor, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.predictors[0].encoder.names

    def read(self, batch: Batch) -> Chances:
        features = self.predictors[0].encoder.read(batch.table)
        unseen = [each.encoder.unseen(features) for each in self.predictors]
        fewest = {name: count for name in unseen[0] if (count := min(each.get(name, 0) for each in unseen))}
        return Chances(average(each.scores(features) for each in self.predictors), fewest)

    def saved(self) -> SavedScorer:
        if any(isinstance(each.model, Classifier) for each in self.predictors):
            return ScoreColumn(None, 0.0, 1.0).saved()
        folds = enumerate(self.predictors, start=1)
        return SavedScorer(
            "folds", {f"{n}.{name}": data for n, each in folds for name, data in each.to_files().items()}
        )


def from_files(files: Mapping[str, bytes]) -> FoldAverage:
    by_fold: dict[int, dict[str, bytes]] = {}
    for name, content in files.items():
        fold, _, own = name.partition(".")
        if own == Trees.file_name:
            _refuse_newer_trees(content)
        by_fold.setdefault(int(fold), {})[own] = content
    return FoldAverage(tuple(Predictor.from_files(by_fold[fold]) for fold in sorted(by_fold)))


def _refuse_newer_trees(saved: bytes) -> None:
    """An older XGBoost can misread them without a word: 3.0 drops the intercept that 3.1 and later write."""
    import xgboost

    if (found := _WRITTEN_BY.search(saved[-64:])) is None:
        return
    written = ord(found[1]), ord(found[2])
    if written > tuple(map(int, xgboost.__version__.split(".")[:2])):
        needed = "{}.{}".format(*written)
        raise EvenhandError(
            f"The model's trees were saved by XGBoost {needed}, and version {xgboost.__version__} could give other "
            f"scores. Upgrade XGBoost to {needed} or later."
        )
