"""A fitted model with its encoder: everything between raw columns and scores."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.core.arrays import Floats, Ints
from evenhand.learn.encoding import Encoder
from evenhand.learn.features import Features
from evenhand.learn.models import READERS, Model

_DESCRIPTION = "predictor.json"


@dataclass(frozen=True, eq=False)
class Predictor:
    """For a new table: `predictor.scores(predictor.encoder.read(table))`."""

    encoder: Encoder
    model: Model
    classes: int
    seen: tuple[int, ...]  # The classes that the training rows held. The others score 0.

    def scores(self, features: Features, rows: Ints | None = None) -> Floats:
        """Probabilities, [row, class]."""
        rows = np.arange(features.rows) if rows is None else rows
        scores = np.zeros((len(rows), self.classes))
        if len(rows):
            scores[:, self.seen] = self.model.scores(self.encoder.matrix(features, rows))
        return scores

    def to_files(self) -> dict[str, bytes]:
        """File names and their contents. None holds code."""
        description = {
            "model": self.model.file_name,
            "classes": self.classes,
            "seen": self.seen,
            "encoder": self.encoder.to_dict(),
        }
        return {_DESCRIPTION: json.dumps(description, indent=1).encode(), self.model.file_name: self.model.to_bytes()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Damaged files raise `KeyError`, `TypeError` or `ValueError`."""
        saved = json.loads(files[_DESCRIPTION])
        model = READERS[saved["model"]](files[saved["model"]])
        return cls(Encoder.from_dict(saved["encoder"]), model, saved["classes"], tuple(saved["seen"]))
