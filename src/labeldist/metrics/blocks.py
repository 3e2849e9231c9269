"""Row-wise arithmetic in blocks that fit the cache, so that temporaries cost little."""

from collections.abc import Callable

import numpy as np

from labeldist._base.types import Array
from labeldist._math.arrays import row_blocks
from labeldist._math.simplex import row_sums

RowFormula = Callable[[Array, Array], Array]

CELLS = 1 << 15


def in_blocks(formula: RowFormula, true: Array, predicted: Array) -> Array:
    """Apply a formula that gives one value for each row."""
    n, m = true.shape
    values = np.empty(n)
    # Formulas that loop over labels need enough rows in a block to pay for the loop.
    for rows in row_blocks(n, m, max(CELLS, min(256 * m, 1 << 20))):
        values[rows] = formula(true[rows], predicted[rows])
    return values


def row_sum(values: Array) -> Array:
    return row_sums(values)[:, 0]


def row_max(values: Array) -> Array:
    # NumPy pays a fixed cost for each contiguous run, so short rows are faster column-major.
    return (np.asfortranarray(values) if values.shape[1] < 48 else values).max(axis=1)
