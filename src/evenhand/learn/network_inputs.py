"""What a network reads, and which feature each of its columns came from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.core.arrays import Bools, Ints
from evenhand.core.errors import EvenhandError
from evenhand.data.sequences import Sequences
from evenhand.data.sequences.inputs import MOST_CELLS, MOST_DEVIATIONS
from evenhand.learn.encoding import Encoder, OneHot
from evenhand.learn.features import Features


@dataclass(frozen=True, eq=False)
class NetworkInputs:
    """`values` is (rows, columns) for a table, and (rows, steps, columns) for sequences."""

    values: NDArray[np.float32]
    features: tuple[str, ...]
    feature_of_column: Ints
    is_level: Bools  # Whether a column is one of a one-hot feature's.

    @classmethod
    def of_table(cls, encoder: Encoder, features: Features) -> Self:
        _check_size(features.rows, 1, len(encoder.sources))
        matrix = encoder.matrix(features, np.arange(features.rows))
        values = matrix.toarray() if sparse.issparse(matrix) else matrix
        is_level = np.array([isinstance(column, OneHot) for column in encoder.columns])[encoder.sources]
        return cls(values.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS), encoder.names, encoder.sources, is_level)

    @classmethod
    def of_sequences(cls, sequences: Sequences) -> Self:
        owner = np.array(sequences.variable_of_column)
        # The masks come last, and a number has one column beside its mask.
        is_level = (np.arange(len(owner)) < len(owner) - len(sequences.variables)) & (np.bincount(owner)[owner] > 2)
        return cls(sequences.values, sequences.variables, owner, is_level)

    @classmethod
    def of(cls, encoder: Encoder, features: Features, sequences: Sequences | None = None) -> Self:
        """Return a table; or sequences, with any columns of a table beside them."""
        if sequences is None:
            return cls.of_table(encoder, features)
        inputs = cls.of_sequences(sequences)
        return inputs._at_every_step(cls.of_table(encoder, features)) if encoder.columns else inputs

    def _at_every_step(self, table: Self) -> Self:
        """Return these sequences, with a table's columns repeated at each step."""
        rows, steps, width = self.values.shape
        _check_size(rows, steps, width + table.values.shape[1])
        repeated = np.broadcast_to(table.values[:, None], (rows, steps, table.values.shape[1]))
        return type(self)(
            np.concatenate([self.values, repeated], axis=2),
            (*self.features, *table.features),
            np.concatenate([self.feature_of_column, table.feature_of_column + len(self.features)]),
            np.concatenate([self.is_level, table.is_level]),
        )

    @property
    def channels(self) -> tuple[tuple[int, ...], ...]:
        """The columns of each feature."""
        columns = (np.flatnonzero(self.feature_of_column == index) for index in range(len(self.features)))
        return tuple(tuple(own.tolist()) for own in columns)


def _check_size(rows: int, steps: int, columns: int) -> None:
    if rows * steps * columns > MOST_CELLS:
        raise EvenhandError(
            f"A network's input of {rows:,} rows x {steps * columns:,} numbers would take over "
            f"{MOST_CELLS * 4 // 2**30} GB. Use fewer rows, or --drop the columns with many values."
        )
