"""Losses on raw scores that are not sums of terms on one softmax."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labeldist._base.types import Array, Tensor
from labeldist._math.arrays import namespace
from labeldist._math.simplex import row_sums
from labeldist._math.special import softplus_and_sigmoid
from labeldist.objectives.divergence import KullbackLeibler
from labeldist.objectives.objective import Loss
from labeldist.targets.annotations import Annotations


@dataclass(frozen=True)
class ApproximatelyCorrect(Loss):
    """∫ sigmoid(KL − δ) dδ over [0, ``reach``], moved and scaled to be KL itself near 0."""

    reach: float

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        return KullbackLeibler().targets(annotations)

    def value_and_gradient(self, scores: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        kl, gradient = KullbackLeibler().value_and_gradient(scores, *targets)
        values, slopes = self._integral(kl)
        at_zero, slope_at_zero = map(float, self._integral(np.float64(0)))
        return (values - at_zero) / slope_at_zero, gradient * (slopes / slope_at_zero)[:, None]

    def _integral(self, kl: Tensor) -> tuple[Tensor, Tensor]:
        upper, lower = softplus_and_sigmoid(kl), softplus_and_sigmoid(kl - self.reach)
        return upper[0] - lower[0], upper[1] - lower[1]


@dataclass(frozen=True)
class PairDifferences(Loss):
    """Σ_{j<k} (tanh(score_jk) − (d_j − d_k))², with one score for each pair of labels."""

    def value_and_gradient(self, scores: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        predicted = namespace(scores).tanh(scores)
        errors = predicted - pair_differences(truth)
        return row_sums(errors * errors)[:, 0], 2 * errors * (1 - predicted * predicted)


def pair_differences(shares: Tensor) -> Tensor:
    """Return d_j − d_k for the pairs j < k."""
    gaps = [shares[:, j : j + 1] - shares[:, j + 1 :] for j in range(shares.shape[1] - 1)]
    return namespace(shares).concat(gaps, axis=1)


def from_pair_differences(differences: Array, n_labels: int) -> Array:
    """Undo :func:`pair_differences`: p_j = (1 + Σ_k Δ_jk)/m."""
    totals, start = np.ones((len(differences), n_labels)), 0
    for j in range(n_labels - 1):
        gaps = differences[:, start : start + n_labels - 1 - j]
        totals[:, j] += gaps.sum(axis=1)
        totals[:, j + 1 :] -= gaps
        start += gaps.shape[1]
    return totals / n_labels


class SideBySide(Loss):
    """The sum of several losses, each on its own run of columns. ``heads`` gives the widths."""

    def __init__(self, heads: Sequence[tuple[int, Loss]]) -> None:
        self.heads = heads
        self._counts: list[int] = []

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        by_head = [loss.targets(annotations) for _, loss in self.heads]
        self._counts = list(map(len, by_head))
        return sum(by_head, ())

    def value_and_gradient(self, scores: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        xp = namespace(scores)
        values, gradient, column = xp.zeros_like(scores[:, 0]), xp.zeros_like(scores), 0
        for (width, loss), count in zip(self.heads, self._counts, strict=True):
            own = slice(column, column + width)
            costs, gradient[:, own] = loss.value_and_gradient(scores[:, own], *targets[:count])
            values += costs
            column, targets = own.stop, targets[count:]
        return values, gradient
