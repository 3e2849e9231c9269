"""Terms that ask a prediction to keep the truth's ranking, or its top label."""

from dataclasses import dataclass

from scipy.stats import rankdata

from labeldist._base.types import Array, Tensor
from labeldist._math.arrays import namespace
from labeldist._math.simplex import normalize, row_sums
from labeldist._math.special import softplus_and_sigmoid
from labeldist.objectives.terms import Term, smooth_hinge
from labeldist.targets.annotations import Annotations

_TIED_WITHIN = 1e-12


def top_labels(shares: Array) -> Array:
    """Return rows that put all mass on the largest share; tied labels split it evenly."""
    return normalize(1.0 * (shares >= shares.max(axis=1, keepdims=True) - _TIED_WITHIN))


@dataclass(frozen=True)
class PairwiseRanking(Term):
    """Σ (d_j − d_k)²·softplus(−sharpness·(p_j − p_k)) over the pairs with d_j > d_k."""

    sharpness: float = 100.0

    def value_and_gradient(self, shares: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        xp = namespace(shares)
        values, gradient = xp.zeros_like(shares[:, :1]), xp.zeros_like(shares)
        for j in range(shares.shape[1] - 1):  # one label at a time keeps the memory at n × m
            gap = truth[:, j : j + 1] - truth[:, j + 1 :]
            steepness = self.sharpness * xp.sign(gap)
            costs, slopes = softplus_and_sigmoid(
                steepness * (shares[:, j + 1 :] - shares[:, j : j + 1])
            )
            gap *= gap
            values += row_sums(gap * costs)
            slopes *= gap * steepness
            gradient[:, j + 1 :] += slopes
            gradient[:, j : j + 1] -= row_sums(slopes)
        return values[:, 0], gradient


@dataclass(frozen=True)
class RankAgreement(Term):
    """−mean_j rank(d)_j·p_j, with ranks that rise from 1 for the smallest share."""

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        ranks = rankdata(annotations.expected.round(12), axis=1)
        return (-ranks / annotations.n_labels,)

    def value_and_gradient(self, shares: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
        return row_sums(costs * shares)[:, 0], costs


@dataclass(frozen=True)
class VarianceGap(Term):
    """(var d − var p)², where the variance runs over a row's labels."""

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        return (annotations.expected.var(axis=1, keepdims=True),)

    def value_and_gradient(self, shares: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        m = shares.shape[1]
        centred = shares - 1 / m
        gap = row_sums(centred * centred) / m - variance
        return (gap * gap)[:, 0], 4 / m * gap * centred


@dataclass(frozen=True)
class Margin(Term):
    """Σ_j rivals_j·(1 − (p_top − p_j)/margin)₊. ``top`` and ``rivals`` weigh each row's labels."""

    top: Array
    rivals: Array
    margin: float
    smoothing: float

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        return self.top, self.rivals / self.margin

    def value_and_gradient(
        self, shares: Tensor, top: Tensor, rivals: Tensor
    ) -> tuple[Tensor, Tensor]:
        costs, slopes = smooth_hinge(
            shares + (self.margin - row_sums(top * shares)), self.smoothing
        )
        slopes *= rivals
        return row_sums(rivals * costs)[:, 0], slopes - top * row_sums(slopes)
