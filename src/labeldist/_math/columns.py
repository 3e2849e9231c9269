"""Adding dense columns to features of either storage."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from labeldist._base.types import Array, Matrix


def beside(X: Matrix, columns: Sequence[Array]) -> Matrix:
    """Return ``X`` with more columns on its right; sparse features stay sparse."""
    if isinstance(X, np.ndarray):
        return np.hstack([X, *columns])
    return sparse.hstack([X, *map(sparse.csr_array, columns)], format="csr")
