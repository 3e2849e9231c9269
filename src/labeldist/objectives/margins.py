"""The losses of support vector machines, and others on raw scores against coded targets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labeldist._base.types import Array
from labeldist._math.simplex import row_sums
from labeldist.objectives.objective import Loss
from labeldist.targets.annotations import Annotations


@dataclass(frozen=True)
class SoftHinge(Loss):
    """Σ_j d_j·(1 − f_j)₊² + (1 − d_j)·(1 + f_j)₊²: the mean loss of a label drawn from d."""

    def value_and_gradient(self, scores: Array, shares: Array) -> tuple[Array, Array]:
        below, above = np.maximum(1 - scores, 0), np.maximum(1 + scores, 0)
        up, down = shares * below, (1 - shares) * above
        return row_sums(up * below + down * above)[:, 0], 2 * (down - up)


@dataclass(frozen=True)
class _Coded(Loss):
    """``code`` turns the annotations into the n × m values that the scores should take."""

    code: Callable[[Annotations], Array]

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        return (self.code(annotations),)


@dataclass(frozen=True)
class SharedTube(_Coded):
    """(‖z − f‖/4 − epsilon)₊²: one tube around all of a row's targets."""

    epsilon: float

    def value_and_gradient(self, scores: Array, coded: Array) -> tuple[Array, Array]:
        errors = (scores - coded) / 4
        length = np.sqrt(row_sums(errors * errors))
        excess = np.maximum(length - self.epsilon, 0)
        return excess[:, 0] ** 2, errors * (excess / (2 * np.maximum(length, 1e-30)))


@dataclass(frozen=True)
class SeparateTubes(_Coded):
    """Σ_j (|z_j − f_j| − epsilon)₊, with the corner rounded over the length ``rounding``."""

    epsilon: float
    rounding: float = 0.1

    def value_and_gradient(self, scores: Array, coded: Array) -> tuple[Array, Array]:
        errors = scores - coded
        excess = np.maximum(np.abs(errors) - self.epsilon, 0)
        slopes = np.minimum(excess / self.rounding, 1)
        values = slopes * (excess - slopes * self.rounding / 2)
        return row_sums(values)[:, 0], np.sign(errors) * slopes


@dataclass(frozen=True)
class TanhMahalanobis(_Coded):
    """eᵀ·precision·e, where e = tanh(f) − g."""

    precision: Array

    def value_and_gradient(self, scores: Array, coded: Array) -> tuple[Array, Array]:
        predicted = np.tanh(scores)
        errors = predicted - coded
        pressed = errors @ self.precision.astype(errors.dtype)
        return row_sums(errors * pressed)[:, 0], 2 * pressed * (1 - predicted * predicted)
