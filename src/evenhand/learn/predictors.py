"""Fitted models and their encoders, in forms that are saved as plain data and predict without scikit-learn."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from evenhand.core.arrays import Floats, Ints
from evenhand.core.errors import EvenhandError
from evenhand.learn.encoding import Encoder, Matrix
from evenhand.learn.features import Features

if TYPE_CHECKING:
    from xgboost import Booster


def import_xgboost() -> ModuleType:
    """Return XGBoost, whose import raises a `ValueError` where its compiled library cannot be loaded."""
    try:
        import xgboost
        from xgboost import Booster  # noqa: F401  # An uninstall can leave an empty folder, which still imports.
    except (ImportError, OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise EvenhandError(
            f"XGBoost could not be imported: {cause}. On macOS it needs libomp (brew install libomp). "
            "Elsewhere, reinstall xgboost."
        ) from None
    return xgboost


class FittedModel(Protocol):
    file_name: ClassVar[str]

    def scores(self, matrix: Matrix) -> Floats:
        """Return each row's probability of each class that was seen in training."""

    def to_bytes(self) -> bytes: ...


@dataclass(frozen=True, eq=False)
class Shares:
    """Everybody gets the classes' shares: all that can be learnt from one class, or from no column."""

    file_name: ClassVar[str] = "shares.json"
    shares: Floats

    def scores(self, matrix: Matrix) -> Floats:
        return np.tile(self.shares, (matrix.shape[0], 1))

    def to_bytes(self) -> bytes:
        return json.dumps(self.shares.tolist()).encode()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        return cls(np.array(json.loads(saved), dtype=float))


@dataclass(frozen=True, eq=False)
class Linear:
    file_name: ClassVar[str] = "linear.json"
    coefficients: Floats  # [class, column]; with two classes, the second's alone.
    intercepts: Floats

    def scores(self, matrix: Matrix) -> Floats:
        # Unlike BLAS, a sparse product gives a row the same last digit whichever rows come with it.
        return from_logits(sparse.csr_matrix(matrix) @ self.coefficients.T + self.intercepts)

    def to_bytes(self) -> bytes:
        return json.dumps({"coefficients": self.coefficients.tolist(), "intercepts": self.intercepts.tolist()}).encode()

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        fields = json.loads(saved)
        return cls(np.array(fields["coefficients"], dtype=float), np.array(fields["intercepts"], dtype=float))


@dataclass(frozen=True, eq=False)
class Trees:
    """Boosted trees or a forest, in XGBoost's own format."""

    file_name: ClassVar[str] = "trees.ubj"
    booster: "Booster"

    def scores(self, matrix: Matrix) -> Floats:
        # A forest's float32 sums can stray a rounding error past 0 or 1.
        scores = np.asarray(self.booster.inplace_predict(matrix), dtype=float).clip(0, 1)
        if scores.ndim == 1:
            return np.column_stack([1 - scores, scores])
        scores = scores.clip(1e-12)
        return scores / scores.sum(axis=1, keepdims=True)

    def gains(self) -> Floats:
        """Return how much the splits on each column of the matrix lowered the loss."""
        gain = self.booster.get_score(importance_type="total_gain")
        return np.array([gain.get(f"f{column}", 0.0) for column in range(self.booster.num_features())])

    def to_bytes(self) -> bytes:
        return bytes(self.booster.save_raw("ubj"))

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        booster = import_xgboost().Booster()
        booster.load_model(bytearray(saved))
        return cls(booster)


def from_logits(logits: Floats) -> Floats:
    """Return probabilities from one logit per class, or from the second class's alone."""
    logits = logits.reshape(len(logits), -1) if logits.ndim == 1 else logits
    return softmax(np.column_stack([np.zeros(len(logits)), logits]) if logits.shape[1] == 1 else logits, axis=1)


READERS: dict[str, Callable[[bytes], FittedModel]] = {
    Shares.file_name: Shares.from_bytes,
    Linear.file_name: Linear.from_bytes,
    Trees.file_name: Trees.from_bytes,
}


_DESCRIPTION = "predictor.json"


@dataclass(frozen=True, eq=False)
class Predictor:
    """For a new table: `predictor.scores(predictor.encoder.read(table))`."""

    encoder: Encoder
    model: FittedModel
    classes: int
    seen: tuple[int, ...]  # The classes that the training rows held. The others score 0.

    def scores(self, features: Features, rows: Ints | None = None) -> Floats:
        """Return probabilities, [row, class]."""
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
