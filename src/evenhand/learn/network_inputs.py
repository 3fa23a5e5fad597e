"""What a network reads, and which feature each of its columns came from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.core.arrays import Ints
from evenhand.core.errors import EvenhandError
from evenhand.data.sequences import Sequences
from evenhand.data.sequences.arrays import MOST_CELLS, MOST_DEVIATIONS
from evenhand.learn.encoding import Encoder
from evenhand.learn.features import Features


@dataclass(frozen=True, eq=False)
class NetworkInputs:
    """`values` is (rows, columns) for a table, and (rows, steps, columns) for sequences."""

    values: NDArray[np.float32]
    features: tuple[str, ...]
    feature_of_column: Ints

    @classmethod
    def of_table(cls, encoder: Encoder, features: Features) -> Self:
        _check_size(features.rows, 1, len(encoder.sources))
        matrix = encoder.matrix(features, np.arange(features.rows))
        values = matrix.toarray() if sparse.issparse(matrix) else matrix
        return cls(values.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS), encoder.names, encoder.sources)

    @classmethod
    def of_sequences(cls, sequences: Sequences) -> Self:
        return cls(sequences.values, sequences.variables, np.array(sequences.variable_of_column))

    def at_every_step(self, table: Self) -> Self:
        """These sequences, with a table's columns repeated at each step."""
        rows, steps, width = self.values.shape
        _check_size(rows, steps, width + table.values.shape[1])
        repeated = np.broadcast_to(table.values[:, None], (rows, steps, table.values.shape[1]))
        return type(self)(
            np.concatenate([self.values, repeated], axis=2),
            (*self.features, *table.features),
            np.concatenate([self.feature_of_column, table.feature_of_column + len(self.features)]),
        )

    @property
    def channels(self) -> tuple[tuple[int, ...], ...]:
        """The columns of each feature."""
        columns = (np.flatnonzero(self.feature_of_column == index) for index in range(len(self.features)))
        return tuple(tuple(each.tolist()) for each in columns)


def _check_size(rows: int, steps: int, columns: int) -> None:
    if rows * steps * columns > MOST_CELLS:
        raise EvenhandError(
            f"A network's input of {rows:,} rows x {steps * columns:,} numbers would take over "
            f"{MOST_CELLS * 4 // 2**30} GB. Use fewer rows, or --drop the columns with many values."
        )
