"""What a ranking, a 0/1 row or a partly unknown row leaves open about the true shares."""

import numpy as np

from labeldist._base.types import Array
from labeldist._math.arrays import row_blocks
from labeldist.metrics.blocks import RowFormula
from labeldist.targets.annotations import Annotations


def share_limits(truth: Annotations) -> tuple[Array, Array]:
    """Return the least and the greatest share of each label that each row allows."""
    low = high = truth.stated_shares
    if truth.is_order.any():
        low, high = low.copy(), high.copy()
        rows = np.flatnonzero(truth.is_order)
        for block in row_blocks(len(rows), truth.n_labels, 1 << 16):
            low[rows[block]], high[rows[block]] = _order_limits(truth.take(rows[block]))
    if truth.hidden is None:
        return low, high
    is_open = np.isnan(truth.rest)[:, None]
    most_hidden = np.where(is_open, 1, truth.rest[:, None])
    return np.where(is_open, 0, low), np.where(truth.hidden, most_hidden, high)


def worst_loss(loss: RowFormula, truth: Annotations, predicted: Array) -> Array:
    """Return the largest loss over the distributions that each ranking or 0/1 row allows.

    ``loss`` must be convex in the truth, so that it peaks at a corner: even shares on the first
    few labels, or all on an unknown one. It must also treat labels alike, so that of labels in
    unknown order the worst to put first are those predicted lowest.
    """
    worst = np.empty(len(truth))
    for rows in row_blocks(len(truth), truth.n_labels, 1 << 15):
        worst[rows] = _worst_corner(loss, truth.take(rows), predicted[rows])
    return worst


def _worst_corner(loss: RowFormula, truth: Annotations, predicted: Array) -> Array:
    orders, (n, m) = truth.orders, predicted.shape
    ranking = np.lexsort((predicted, -orders.level), axis=1)
    level = np.take_along_axis(orders.level, ranking, axis=1)
    loose = np.take_along_axis(orders.first != orders.last, ranking, axis=1)
    ends_group = np.diff(level, axis=1, append=0) != 0
    is_corner = (level > 0) & (ends_group | loose)
    worst, chosen = np.full(n, -np.inf), np.zeros((n, m))
    for size in range(1, int((level > 0).sum(axis=1).max()) + 1):
        chosen[np.arange(n), ranking[:, size - 1]] = 1
        at_corner = np.where(is_corner[:, size - 1], loss(chosen / size, predicted), -np.inf)
        worst = np.maximum(worst, at_corner)
    if truth.hidden is not None:
        least_expected = np.where(truth.hidden, predicted, np.inf).argmin(axis=1)
        on_hidden = loss((np.arange(m) == least_expected[:, None]).astype(float), predicted)
        worst = np.where(truth.hidden.any(axis=1), np.maximum(worst, on_hidden), worst)
    return worst


def _order_limits(truth: Annotations) -> tuple[Array, Array]:
    orders, (n, m) = truth.orders, truth.values.shape
    relevant, loose = orders.level > 0, orders.first != orders.last
    # Counting all rows' groups in one pass gives each label's group size and the labels above it.
    row = np.arange(n)[:, None]
    group = (m + 1) * row + orders.level
    sizes = np.bincount(group.ravel("K"), minlength=n * (m + 1))
    above = m * (row + 1) - np.cumsum(sizes)[group]
    surely_top = (above == 0) & relevant & ~loose
    low = surely_top / np.maximum(relevant.sum(axis=1, keepdims=True), 1)
    return low, relevant / (above + np.where(loose, 1, sizes[group]))
