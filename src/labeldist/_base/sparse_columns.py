"""A sparse matrix with named columns. A data frame of it would take an object for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from labeldist._base.types import Array


@dataclass(frozen=True, eq=False)
class SparseColumns:
    matrix: Any
    """A CSC array of floats."""
    columns: pd.Index
    index: pd.Index
    is_large: bool
    """Whether a frame of these columns must be sparse too."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.columns.tolist(), range(self.shape[1]), strict=True))

    def __getitem__(self, names: Sequence[str]) -> Self:
        places = list(map(self.places.__getitem__, names))
        return replace(self, matrix=self.matrix[:, places], columns=self.columns[places])

    def take(self, rows: Array) -> Self:
        return replace(self, matrix=self.matrix[rows], index=self.index[rows])

    def to_dense(self) -> pd.DataFrame:
        return pd.DataFrame(self.matrix.toarray(), self.index, self.columns, copy=False)

    def to_frame(self) -> pd.DataFrame:
        if not (self.is_large and self.shape[1]):
            return self.to_dense()
        frame = pd.DataFrame.sparse.from_spmatrix(self.matrix, self.index, self.columns)
        if frame.iloc[:, 0].dtype.fill_value == 0:
            return frame
        # Some releases of pandas take the cells that are not stored for NaN.
        parts = {name: column.array for name, column in frame.items()}
        for part in parts.values():
            part.fill_value = 0.0
        return pd.DataFrame(parts, self.index, copy=False)
