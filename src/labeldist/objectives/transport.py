"""Optimal transport between distributions, by Sinkhorn's iteration on all rows at once."""

from dataclasses import dataclass

import numpy as np

from labeldist._base.types import Array
from labeldist._math.simplex import entropy, row_sums
from labeldist.objectives.terms import Term, times
from labeldist.targets.annotations import Annotations

_MAX_STEPS = 200


@dataclass(frozen=True)
class Sinkhorn(Term):
    """The least ⟨T, cost⟩ − H(T)/sharpness over plans T that move p onto d.

    Its minimum over p is a blurred d. ``debias`` takes off half of the costs from p to p and from
    d to d, which moves the minimum to d itself.
    """

    cost: Array
    sharpness: float
    debias: bool = True

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        truth = annotations.expected
        if self.debias:
            return truth, row_sums(truth * self._own_potential(truth))[:, 0]
        return truth, entropy(truth)

    def value_and_gradient(self, shares: Array, truth: Array, offset: Array) -> tuple[Array, Array]:
        of_shares, of_truth = map(np.log, self._scalings(shares, truth))
        of_shares -= self._own_potential(shares) if self.debias else -np.log(shares + 1e-30)
        values = row_sums(shares * of_shares + truth * of_truth)[:, 0] - offset
        return values / self.sharpness, of_shares / self.sharpness

    def cost_gradient(self, shares: Array, truth: Array, weight: Array) -> Array:
        """Return the gradient in ``cost`` of the rows' weighted sum: the sum of their plans."""
        flow = self._summed_plan(shares, truth, weight)
        if self.debias:
            flow -= sum(self._summed_plan(own, own, weight) for own in (shares, truth)) / 2
        return flow

    def _summed_plan(self, shares: Array, truth: Array, weight: Array) -> Array:
        a, b = self._scalings(shares, truth)
        return self._kernel * ((weight[:, None] * shares * a).T @ (truth * b))

    @property
    def _kernel(self) -> Array:
        return np.exp(-self.sharpness * self.cost)

    def _scalings(self, shares: Array, truth: Array) -> tuple[Array, Array]:
        """Return a and b for T = diag(p·a)·kernel·diag(d·b). Unlike p·a, they are never 0."""
        kernel, a = self._kernel, np.ones_like(shares)
        for _ in range(_MAX_STEPS):
            b = 1 / times(shares * a, kernel)
            a, last = 1 / times(truth * b, kernel), a
            if abs(a / last - 1).max() < 100 * np.finfo(a.dtype).eps:
                break
        return a, b

    def _own_potential(self, shares: Array) -> Array:
        a, b = self._scalings(shares, shares)
        return np.log(a * b) / 2
