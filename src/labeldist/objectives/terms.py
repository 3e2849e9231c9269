"""Losses that are sums of terms on the predicted shares, and the terms of general use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from labeldist._base.types import Array, Tensor
from labeldist._math.arrays import like, namespace
from labeldist._math.simplex import row_sums, softmax, through_softmax
from labeldist.objectives.divergence import KullbackLeibler
from labeldist.objectives.objective import Loss
from labeldist.targets.annotations import Annotations


@dataclass(frozen=True)
class Term:
    """A cost for each row of predicted shares. The loss that holds it applies ``weight``."""

    weight: float

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        """Return the per-row arrays that :meth:`value_and_gradient` takes after the shares."""
        return (annotations.expected,)

    value_and_gradient: ClassVar[Callable[..., tuple[Tensor, Tensor]]]
    """``(shares, *targets)`` gives each row's cost, and its gradient in the shares."""


class _SumOfTerms(Loss):
    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = [term for term in terms if term.weight]
        self._counts: list[int] = []

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        """Return the terms' targets end to end, and note how many each has."""
        by_term = [term.targets(annotations) for term in self.terms]
        self._counts = list(map(len, by_term))
        return sum(by_term, ())

    def _sum(self, shares: Tensor, targets: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        xp = namespace(shares)
        values, gradient, start = xp.zeros_like(shares[:, 0]), xp.zeros_like(shares), 0
        for term, count in zip(self.terms, self._counts, strict=True):
            costs, slopes = term.value_and_gradient(shares, *targets[start : start + count])
            values += term.weight * costs
            gradient += term.weight * slopes
            start += count
        return values, gradient


class SoftmaxLoss(_SumOfTerms):
    """kl·KL(truth ‖ p) + the ``terms``, where p = softmax(scores)."""

    def __init__(self, *terms: Term, kl: float = 1.0) -> None:
        super().__init__(terms)
        self.kl = kl

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        own = KullbackLeibler().targets(annotations) if self.kl else ()
        return super().targets(annotations) + own

    def value_and_gradient(self, scores: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.kl == 1 and not self.terms:
            return KullbackLeibler().value_and_gradient(scores, *targets)
        shares = softmax(scores)
        values, gradient = self._sum(shares, targets)
        gradient = through_softmax(shares, gradient)
        if self.kl:
            kl, slopes = KullbackLeibler().value_and_gradient(scores, *targets[sum(self._counts) :])
            values += self.kl * kl
            gradient += self.kl * slopes
        return values, gradient


class LinearLoss(_SumOfTerms):
    """The ``terms`` on the scores themselves, after each row is shifted to sum to 1."""

    def __init__(self, *terms: Term) -> None:
        super().__init__(terms)

    def value_and_gradient(self, scores: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        m = scores.shape[1]
        values, gradient = self._sum(scores + (1 - row_sums(scores)) / m, targets)
        return values, gradient - row_sums(gradient) / m


def smooth_abs(values: Tensor, width: float) -> tuple[Tensor, Tensor]:
    """Return √(t² + width²) and its derivative: |t| with the corner rounded for L-BFGS."""
    size = namespace(values).sqrt(values * values + width * width)
    return size, values / size


def smooth_hinge(values: Tensor, width: float) -> tuple[Tensor, Tensor]:
    """Return max(t, 0) with the corner rounded, and its derivative."""
    size, sign = smooth_abs(values, width)
    return (values + size) / 2, (1 + sign) / 2


def times(rows: Tensor, matrix: Array) -> Tensor:
    """Return rows @ matrix, column-major and on the device of ``rows``."""
    return (like(matrix, rows).T @ rows.T).T


@dataclass(frozen=True)
class Squared(Term):
    """‖p·mix − t‖² times the row's ``scale``. By default t is the truth and nothing is mixed."""

    target: Array | None = None
    mix: Array | None = None
    scale: Array | None = None

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        target = annotations.expected if self.target is None else self.target
        return (target,) if self.scale is None else (target, self.scale[:, None])

    def value_and_gradient(
        self, shares: Tensor, target: Tensor, scale: Tensor = 1.0
    ) -> tuple[Tensor, Tensor]:
        errors = (shares if self.mix is None else times(shares, self.mix)) - target
        scaled = scale * errors
        slopes = scaled if self.mix is None else times(scaled, self.mix.T)
        return row_sums(scaled * errors)[:, 0], 2 * slopes


@dataclass(frozen=True)
class Quadratic(Term):
    """pᵀAp for a symmetric A. With ``cluster``, ``matrix`` stacks one A for each cluster."""

    matrix: Array
    cluster: Array | None = None

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        if self.cluster is None:
            return ()
        return (self.cluster,)

    def value_and_gradient(self, shares: Tensor, cluster: Tensor = None) -> tuple[Tensor, Tensor]:
        if cluster is None:
            mapped = times(shares, self.matrix)
        else:
            mapped = namespace(shares).zeros_like(shares)
            for number, matrix in enumerate(self.matrix):
                mapped += (cluster == number)[:, None] * times(shares, matrix)
        return row_sums(mapped * shares)[:, 0], 2 * mapped


@dataclass(frozen=True)
class Absolute(Term):
    """Σ_j scale_j·|p_j − t_j|. With ``slack``, only what exceeds the row's slack counts."""

    target: Array
    scale: Array
    smoothing: float
    slack: Array | None = None

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        return self.target, self.scale, *(() if self.slack is None else (self.slack[:, None],))

    def value_and_gradient(
        self, shares: Tensor, target: Tensor, scale: Tensor, slack: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        sizes, signs = smooth_abs(shares - target, self.smoothing)
        values, gradient = row_sums(scale * sizes), scale * signs
        if slack is not None:
            values, exceeds = smooth_hinge(values - slack, self.smoothing)
            gradient *= exceeds
        return values[:, 0], gradient
