"""Where each value stands in its row. Rows hold no NaN; results are small signed integers."""

import math

import numpy as np

from labeldist._base.types import Array
from labeldist._math.arrays import row_blocks

FEW_LABELS = 32
"""Up to this many, comparing all pairs of columns is faster than sorting each row."""
_LONGEST_RUN = 64


def count_type(n_labels: int) -> np.dtype:
    return np.min_scalar_type(-n_labels - 2)


def count_true(flags: Array) -> Array:
    """Count along the first axis, which has at most ``FEW_LABELS`` entries."""
    return flags.view(np.int8).sum(axis=0, dtype=np.int8)


def count_greater(values: Array, *, break_ties: bool = False) -> Array:
    """Count the greater values in each value's row; with ``break_ties``, earlier equal ones too."""
    n, m = values.shape
    count = _by_pairs if m <= FEW_LABELS else _by_sorting
    counts = np.empty((n, m), count_type(m), order="F" if m <= FEW_LABELS else "C")
    for rows in row_blocks(n, m, 1 << 16):
        counts[rows] = count(values[rows], break_ties)
    return counts


def _by_pairs(values: Array, break_ties: bool) -> Array:
    columns = np.ascontiguousarray(values.T)
    counts = np.zeros(columns.shape, np.int8)
    for j, column in enumerate(columns):
        yielding = j + 1 if break_ties else len(columns)
        counts[:yielding] += (column > columns[:yielding]).view(np.int8)
        counts[yielding:] += (column >= columns[yielding:]).view(np.int8)
    return counts.T


def _by_sorting(values: Array, break_ties: bool) -> Array:
    n, m = values.shape
    places = np.broadcast_to(np.arange(m, dtype=count_type(m)), (n, m))
    starts = m * np.arange(n)[:, None]
    if break_ties:
        order = stable_order(-values) + starts
    else:
        order = _quick_order(-values) + starts
        falling = values.take(order)
        opens = np.ones((n, m), bool)
        opens[:, 1:] = falling[:, 1:] != falling[:, :-1]
        if not opens.all():
            places = np.maximum.accumulate(places * opens, axis=1)
    counts = np.empty(n * m, places.dtype)
    counts[order] = places
    return counts.reshape(n, m)


def stable_order(values: Array) -> Array:
    """Return ``argsort(values, axis=1, kind="stable")``, several times faster on long rows."""
    columns = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    return sort_with_labels(values, columns, values.shape[1])[1]


def sort_with_labels(values: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """Return each row's ``count`` least values, rising, and their labels; of ties, the lowest.

    Labels are whole numbers below 2³².
    """
    order = _quick_order(values) + np.arange(len(values))[:, None] * values.shape[1]
    rising, labels = values.take(order), labels.take(order)
    steps = rising[:, 1:] != rising[:, :-1]
    tied = np.flatnonzero(~steps[:, :count].all(axis=1))
    if tied.size:
        # One key, the run of equal values and then the label, sorts far faster than two.
        keys = labels[tied].astype(np.int64)
        keys[:, 1:] += steps[tied].cumsum(axis=1) << 32
        labels[tied] = np.sort(keys, axis=1) & (1 << 32) - 1
    return rising[:, :count], labels[:, :count]


def _quick_order(values: Array) -> Array:
    """NumPy's vectorised argsort is not stable, and takes numbers of 32 bits or more."""
    return (values if values.itemsize >= 4 else values.astype(np.float32)).argsort(axis=1)


def count_inversions(places: Array) -> Array:
    """Count each row's pairs in which the earlier value is the greater. Values lie from 0 to m.

    Short runs compare all their pairs. Runs are then merged two at a time, as in a merge sort.
    """
    n, m = places.shape
    n_merges = max(0, math.ceil(math.log2(m / _LONGEST_RUN)))
    run = -(-m >> n_merges)
    keys = np.full((n, run << n_merges), m, np.int32 if m < 1 << 30 else np.int64)
    keys[:, :m] = places

    runs = keys.reshape(-1, run)
    within = np.empty(len(runs), np.int64)
    for part in row_blocks(len(runs), run, 1 << 16):
        columns = np.ascontiguousarray(runs[part].T, np.int16 if m < 1 << 15 else None)
        greater = np.zeros(columns.shape, np.uint8)
        for gap in range(1, run):
            greater[gap:] += (columns[:-gap] > columns[gap:]).view(np.uint8)
        within[part] = greater.sum(axis=0, dtype=np.uint16)
    counts = within.reshape(n, -1).sum(axis=1)

    keys <<= 1  # the lowest bit says which half of a merge the value came from
    is_later, ramp = np.empty(keys.shape), np.arange(keys.shape[1], dtype=float)
    for half in run << np.arange(n_merges):
        pairs = keys.reshape(-1, 2 * half)
        pairs &= -2
        pairs[:, half:] |= 1
        pairs.sort(axis=1)
        # A value of the later half moves forward by one place for each greater one of the earlier.
        np.bitwise_and(keys, 1, out=is_later)
        landed = is_later.reshape(pairs.shape) @ ramp[: 2 * half]
        counts += (half * (3 * half - 1) // 2 - landed.astype(np.int64)).reshape(n, -1).sum(axis=1)
    return counts
