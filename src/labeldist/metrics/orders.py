"""Measures that look only at the order of the labels.

``true`` is n × m, higher is better, and NaN marks a label whose place is unknown: it is left out
of its row. A row that leaves nothing to compare gives NaN, and is left out of the average.
"""

import numpy as np

from labeldist._base.errors import check_number
from labeldist._base.types import Array
from labeldist._math.ranks import count_greater, count_inversions, sort_with_labels
from labeldist.metrics.blocks import row_argmax, row_dot, row_max, row_sum

# Up to this many labels, comparing all pairs on small integers is faster than sorting each row.
_PAIRWISE_RANKS = 28
_PAIRWISE_KENDALL = 24


def centred_ranks(values: Array) -> Array:
    """Return each row's ascending average ranks less their mean, with 0 for NaN."""
    n, m = values.shape
    if m > _PAIRWISE_RANKS:
        return _centred_ranks_by_sorting(values)
    columns = np.ascontiguousarray(values.T)
    balance = np.zeros((m, n), dtype=np.int8)
    for j in range(m - 1):
        signs = _signs_after(columns, j)
        balance[j + 1 :] += signs
        balance[j] -= signs.sum(axis=0, dtype=np.int8)
    return np.ascontiguousarray(balance.T) / 2


def spearman(true: Array, predicted: Array) -> Array:
    predicted, comparable = _on_known(true, predicted)
    left, right = centred_ranks(true), centred_ranks(predicted)
    spread = row_dot(left, left) * row_dot(right, right)
    return _correlation(row_dot(left, right), spread, comparable)


def kendall(true: Array, predicted: Array) -> Array:
    predicted, comparable = _on_known(true, predicted)
    n, m = true.shape
    if m > _PAIRWISE_KENDALL:
        return _correlation(*_kendall_by_sorting(true, predicted), comparable)
    true, predicted = np.ascontiguousarray(true.T), np.ascontiguousarray(predicted.T)
    agreement, untied_true, untied_predicted = np.zeros((3, n))
    for j in range(m - 1):
        left, right = _signs_after(true, j), _signs_after(predicted, j)
        agreement += (left * right).sum(axis=0, dtype=np.int16)
        untied_true += (left * left).sum(axis=0, dtype=np.int16)
        untied_predicted += (right * right).sum(axis=0, dtype=np.int16)
    return _correlation(agreement, untied_true * untied_predicted, comparable)


def auc(true: Array, predicted: Array) -> Array:
    ranks = centred_ranks(_on_known(true, predicted)[0])
    relevant = (true > 0).astype(float)
    pairs = row_sum(relevant) * row_sum((true <= 0).astype(float))
    return 0.5 + row_dot(ranks, relevant) / np.where(pairs > 0, pairs, np.nan)


def top_label_accuracy(true: Array, predicted: Array) -> Array:
    unknown = np.isnan(true)
    true, predicted = np.where(unknown, -np.inf, true), np.where(unknown, -np.inf, predicted)
    chosen = predicted == row_max(predicted)[:, None]
    best = true == row_max(true)[:, None]
    hits = row_sum((chosen & best).astype(float)) / row_sum(chosen.astype(float))
    return np.where(row_sum((~unknown).astype(float)) > 1, hits, np.nan)


def zero_one_loss(true: Array, predicted: Array) -> Array:
    return row_argmax(true) != row_argmax(predicted)


def dpa(true: Array, predicted: Array) -> Array:
    m = true.shape[1]
    return (row_dot(true, centred_ranks(predicted)) + (m + 1) / 2) / m


def sort_loss(true: Array, predicted: Array) -> Array:
    m = true.shape[1]
    n = len(true)
    columns = np.empty((m, n))
    places = count_greater(true, break_ties=True) * np.intp(n) + np.arange(n)[:, None]
    columns.ravel()[places] = predicted
    discount = 1 / np.log2(np.arange(2, m + 1))
    loss = np.zeros(len(true))
    for j in range(m - 1):
        gaps = columns[j + 1 :] - columns[j]
        loss += discount[j] * gaps.clip(0, np.inf, out=gaps).sum(axis=0)
    return loss / discount.sum()


def match_m(true: Array, predicted: Array, k: int = 3) -> Array:
    return _top_overlap(true, predicted, k) / min(k, true.shape[1])


def top_k_precision(true: Array, predicted: Array, k: int = 3) -> Array:
    return _top_overlap(true, predicted, k) / k


def top_k_recall(true: Array, predicted: Array, k: int = 3) -> Array:
    return _top_overlap(true, predicted, k) / true.shape[1]


def top_k_f1(true: Array, predicted: Array, k: int = 3) -> Array:
    return 2 * _top_overlap(true, predicted, k) / (k + true.shape[1])


def _top_overlap(true: Array, predicted: Array, k: int) -> Array:
    check_number("k", k, 1, whole=True)
    return row_sum((_in_top(true, k) & _in_top(predicted, k)).astype(float))


def _in_top(values: Array, k: int) -> Array:
    """Mark each row's k largest values; of equal ones, the first."""
    k = min(k, values.shape[1])
    least = np.sort(values, axis=1)[:, -k, None]
    top = values >= least
    if np.count_nonzero(top) == k * len(values):
        return top
    above, level = values > least, values == least
    return above | (level & (level.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True)))


def _on_known(true: Array, predicted: Array) -> tuple[Array, Array]:
    """Blank the predictions for unknown labels, and say which rows keep two labels or more."""
    unknown = np.isnan(true)
    if not unknown.any():
        return predicted, np.full(len(true), true.shape[1] > 1)
    return np.where(unknown, np.nan, predicted), (~unknown).sum(axis=1) > 1


def _signs_after(columns: Array, j: int) -> Array:
    """Compare each later label with label j: 1, -1, or 0 for a tie or NaN. Labels are rows."""
    later = columns[j + 1 :]
    return (later > columns[j]).view(np.int8) - (later < columns[j]).view(np.int8)


def _correlation(agreement: Array, spread: Array, comparable: Array) -> Array:
    return np.where(comparable, agreement / np.sqrt(np.where(spread > 0, spread, 1)), np.nan)


def _centred_ranks_by_sorting(values: Array) -> Array:
    n, m = values.shape
    unknown = np.isnan(values)
    values = np.where(unknown, np.inf, values)
    order = (values.argsort(axis=1) + m * np.arange(n)[:, None]).ravel()
    ordered = values.take(order)
    starts_run = np.r_[True, ordered[1:] != ordered[:-1]]
    starts_run[::m] = True
    places = np.tile(np.arange(m, dtype=float), n)
    if not starts_run.all():
        starts = np.flatnonzero(starts_run)
        lengths = np.diff(starts, append=n * m)
        places = np.repeat(places[starts] + (lengths - 1) / 2, lengths)
    ranks = np.empty(n * m)
    ranks[order] = places
    middle = (m - 1 - np.count_nonzero(unknown, axis=1)) / 2
    return np.where(unknown, 0, ranks.reshape(n, m) - middle[:, None])


def _kendall_by_sorting(true: Array, predicted: Array) -> tuple[Array, Array]:
    """Return concordant less discordant pairs, and the product of each side's untied pairs."""
    n, m = true.shape
    unknown = np.isnan(true)
    n_unknown = np.count_nonzero(unknown, axis=1)
    if n_unknown.any():  # last on both sides, they tie with each other and agree with the rest
        true, predicted = np.where(unknown, np.inf, true), np.where(unknown, np.inf, predicted)
    order = predicted.argsort(axis=1) + m * np.arange(n)[:, None]
    same_predicted = _same_as_last(predicted.take(order))
    rising, places = sort_with_labels(true.take(order), _run_starts(same_predicted), m)
    same_true = _same_as_last(rising)

    n_known = m - n_unknown
    pairs = (n_known * (n_known - 1) + n_unknown * (n_unknown - 1)) / 2
    untied_true, untied_predicted, untied_either = (
        pairs - _tied_pairs(same)
        for same in (same_true, same_predicted, same_true & _same_as_last(places))
    )
    untied_both = untied_true + untied_predicted - untied_either
    return untied_both - 2 * count_inversions(places), untied_true * untied_predicted


def _same_as_last(values: Array) -> Array:
    same = np.zeros(values.shape, bool)
    same[:, 1:] = values[:, 1:] == values[:, :-1]
    return same


def _run_starts(same: Array) -> Array:
    """Return the place at which each value's run of equal ones starts."""
    places = np.arange(same.shape[1], dtype=np.int32) * ~same
    return np.maximum.accumulate(places, axis=1) if same.any() else places


def _tied_pairs(same: Array) -> Array | int:
    m = same.shape[1]
    return m * (m - 1) // 2 - _run_starts(same).sum(axis=1, dtype=np.int64) if same.any() else 0
