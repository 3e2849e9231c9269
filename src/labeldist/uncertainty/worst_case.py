"""What a ranking, a 0/1 row or a partly unknown row leaves open about the true shares."""

import numpy as np

from labeldist._base.types import Array
from labeldist._math.arrays import row_blocks
from labeldist._math.ranks import count_greater
from labeldist.metrics.blocks import RowFormula
from labeldist.targets.annotations import Annotations
from labeldist.targets.orders import Orders


def share_limits(truth: Annotations) -> tuple[Array, Array]:
    """Return the least and the greatest share of each label that each row allows."""
    if truth.is_order.all():
        low, high = _order_limits(truth.orders)
    elif truth.is_order.any():
        limits = _order_limits(truth.orders)
        low, high = (np.where(truth.is_order[:, None], end, truth.stated_shares) for end in limits)
    else:
        low = high = truth.stated_shares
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
    for rows in row_blocks(len(truth), truth.n_labels, 1 << 16):
        worst[rows] = _worst_corner(loss, truth.take(rows), np.asfortranarray(predicted[rows]))
    return worst


def _worst_corner(loss: RowFormula, truth: Annotations, predicted: Array) -> Array:
    orders, (n, m) = truth.orders, predicted.shape
    # The size of the smallest corner that holds each label.
    entry = m - count_greater(-orders.level)
    loose = orders.first != orders.last
    if loose.any():
        lowest_first = np.int32(m) * orders.level + count_greater(predicted, break_ties=True)
        entry = np.where(loose, count_greater(lowest_first) + 1, entry)
    entry = np.asfortranarray(np.where(orders.level > 0, entry, m + 1))
    worst = np.full(n, -np.inf)
    for size in range(1, int((entry * (entry <= m)).max()) + 1):
        is_corner = (entry == size).any(axis=1)
        if is_corner.any():
            at_corner = loss((entry <= size) / np.float64(size), predicted)
            np.maximum(worst, at_corner, out=worst, where=is_corner)
    if truth.hidden is not None:
        least_expected = np.where(truth.hidden, predicted, np.inf).argmin(axis=1)
        on_hidden = loss((np.arange(m) == least_expected[:, None]).astype(float), predicted)
        worst = np.where(truth.hidden.any(axis=1), np.maximum(worst, on_hidden), worst)
    return worst


def _order_limits(orders: Orders) -> tuple[Array, Array]:
    relevant, loose = orders.level > 0, orders.first != orders.last
    above = count_greater(orders.level)
    level_or_above = orders.level.shape[1] - count_greater(-orders.level)
    surely_top = (above == 0) & relevant & ~loose
    n_relevant = relevant.sum(axis=1, keepdims=True, dtype=above.dtype)
    fewest_sharing = level_or_above - loose * (level_or_above - above - 1)
    return surely_top / np.maximum(n_relevant, 1), relevant / fewest_sharing
