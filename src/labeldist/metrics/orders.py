"""Measures that look only at the order of the labels.

``true`` is n × m, higher is better, and NaN marks a label whose place is unknown: it is left out
of its row. A row that leaves nothing to compare gives NaN, and is left out of the average.
"""

import numpy as np
import scipy  # which loads scipy.stats, half a second, only when it is used

from labeldist._base.errors import check_number
from labeldist._base.types import Array
from labeldist.metrics.blocks import row_argmax, row_dot, row_max, row_sum

# Up to this many labels, comparing all pairs on small integers is faster than sorting each row.
_PAIRWISE_RANKS = 64
_PAIRWISE_KENDALL = 1000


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
        taus = [_kendall_by_sorting(*pair) for pair in zip(true, predicted, strict=True)]
        return np.where(comparable, taus, np.nan)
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
    order = np.argsort(-true, axis=1, kind="stable")
    columns = np.ascontiguousarray(predicted.take(order + m * np.arange(len(true))[:, None]).T)
    discount = 1 / np.log2(np.arange(2, m + 1))
    loss = np.zeros(len(true))
    for j in range(m - 1):
        loss += discount[j] * np.maximum(columns[j + 1 :] - columns[j], 0).sum(axis=0)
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


def _kendall_by_sorting(true: Array, predicted: Array) -> float:
    known = ~np.isnan(true)
    if known.sum() < 2:
        return np.nan
    return float(np.nan_to_num(scipy.stats.kendalltau(true[known], predicted[known]).statistic))
