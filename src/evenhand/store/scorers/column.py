"""Scores that come with the rows, from a model that is kept elsewhere."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from evenhand.core.errors import EvenhandError
from evenhand.data.numbers import numbers
from evenhand.store.scorers import Batch, Chances, SavedScorer

_FILE = "score.json"


@dataclass(frozen=True)
class ScoreColumn:
    name: str | None  # `None` where the scores came from the user's own learner.
    least: float  # The range of the scores that the rule was fitted to.
    most: float

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,) if self.name else ()

    def read(self, batch: Batch) -> Chances:
        if (name := batch.score or self.name) is None:
            raise EvenhandError("Only the rule was saved, as the learner was your own. Name its scores with --score.")
        column = batch.table.column(name)
        score, reach = numbers(column), self.most - self.least
        if self.least >= 0 and self.most <= 1 and reach and (far := (score < -reach) | (score > 1 + reach)).any():
            raise column.fault(int(far.argmax()), "but the rule was fitted to scores from 0 to 1. Use the same scale.")
        return Chances(score[:, None])

    def saved(self) -> SavedScorer:
        return SavedScorer("column", {_FILE: json.dumps(asdict(self)).encode()})


def from_files(files: Mapping[str, bytes]) -> ScoreColumn:
    return ScoreColumn(**json.loads(files[_FILE]))
