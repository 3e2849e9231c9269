"""A free positive code for each training row, which ties it to clusters of distributions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labeldist._base.types import Array, Tensor
from labeldist._math.arrays import like, namespace
from labeldist._math.simplex import row_sums, softmax, through_softmax
from labeldist._math.special import softplus_and_sigmoid
from labeldist.objectives.network import Layered, input_gradient, layer_gradient
from labeldist.objectives.objective import Loss
from labeldist.objectives.terms import times
from labeldist.targets.annotations import Annotations


@dataclass(frozen=True)
class WithRowCodes(Layered):
    """Adds C·U to the labels' scores of ``inner``, and C itself as the last outputs.

    The parameters are those of ``inner``, the layer U, and the rows of softplus⁻¹(C).
    """

    inner: Layered
    n_rows: int
    n_codes: int
    n_labels: int

    has_row_parameters = True

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [*self.inner.shapes, (self.n_codes, self.n_labels)]

    @property
    def n_outputs(self) -> int:
        return self.inner.n_outputs + self.n_codes

    @property
    def n_parameters(self) -> int:
        return super().n_parameters + self.n_rows * self.n_codes

    def initial(self, rng: np.random.Generator, intercept: Array | float = 0.0) -> Array:
        own = np.zeros(self.n_parameters - self.inner.n_parameters)
        return np.concatenate([self.inner.initial(rng, intercept), own])

    def shifts(self, parameters: Array) -> Array:
        """Return what the codes add to each training row's scores."""
        weights, intercept = self.layers(parameters)[-1]
        return softplus_and_sigmoid(self._raw_codes(parameters))[0] @ weights + intercept

    def forward(self, parameters: Tensor, X: Any) -> tuple[Tensor, Any]:
        features, rows = X
        scores, saved = self.inner.forward(parameters[: self.inner.n_parameters], features)
        codes, slopes = softplus_and_sigmoid(self._raw_codes(parameters)[rows])
        weights, intercept = self.layers(parameters)[-1]
        scores[:, : self.n_labels] += codes @ weights + intercept
        return namespace(scores).concat([scores.T, codes.T]).T, (saved, rows, codes, slopes)

    def backward(self, parameters: Tensor, saved: Any, score_gradient: Tensor) -> Tensor:
        xp, (of_inner, rows, codes, slopes) = namespace(parameters), saved
        in_labels, k = score_gradient[:, : self.n_labels], self.n_codes
        in_inner = self.inner.backward(
            parameters[: self.inner.n_parameters], of_inner, score_gradient[:, :-k]
        )
        in_codes = xp.zeros_like(self._raw_codes(parameters))
        through_scores = input_gradient(self.weights(parameters)[-1], in_labels)
        in_codes[rows] = slopes * (score_gradient[:, -k:] + through_scores)
        return xp.concat([in_inner, layer_gradient(codes, in_labels), in_codes.reshape(-1)])

    def _raw_codes(self, parameters: Tensor) -> Tensor:
        return parameters[-self.n_rows * self.n_codes :].reshape(self.n_rows, self.n_codes)


@dataclass(frozen=True)
class LocalCorrelation(Loss):
    """``inner`` + attraction·mean_gj C_g·(p_j − centre_gj)² + barrier·mean_g 1/C_g.

    It reads the outputs of :class:`WithRowCodes`.
    """

    inner: Loss
    centres: Array
    attraction: float
    barrier: float

    def targets(self, annotations: Annotations) -> tuple[Array, ...]:
        return self.inner.targets(annotations)

    def value_and_gradient(self, scores: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        k, m = self.centres.shape
        values, gradient = self.inner.value_and_gradient(scores[:, :-k], *targets)
        shares, codes = softmax(scores[:, :m]), scores[:, -k:]
        squares = row_sums(shares * shares) - 2 * times(shares, self.centres.T)
        squares += like((self.centres**2).sum(axis=1), shares)
        attraction, barrier = self.attraction / (k * m), self.barrier / k / codes
        pull = 2 * attraction * (row_sums(codes) * shares - times(codes, self.centres))
        gradient[:, :m] += through_softmax(shares, pull)
        in_codes = attraction * squares - barrier / codes
        values += row_sums(attraction * codes * squares + barrier)[:, 0]
        return values, namespace(scores).concat([gradient.T, in_codes.T]).T
