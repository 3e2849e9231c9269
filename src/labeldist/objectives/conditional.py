"""A network that scores one label at a time, from the features and a code for that label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labeldist._base.storable import storable
from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import like, namespace
from labeldist.objectives.linear import linear_scores
from labeldist.objectives.network import ACTIVATIONS, Layered, layer_gradient


@storable("conditional-network")
@dataclass(frozen=True)
class ConditionalNetwork(Layered):
    """score_j = vᵀ·activation(Wᵀx + Eᵀcode_j + b). ``codes`` has a row for each label.

    Wᵀx is computed once for a row, not once for each of its labels.
    """

    n_features: int
    n_units: int
    codes: Array
    activation: str = "sigmoid"

    @property
    def shapes(self) -> list[tuple[int, int]]:
        units = self.n_units
        return [(self.n_features, units), (self.codes.shape[1], units), (units, 1)]

    @property
    def n_outputs(self) -> int:
        return len(self.codes)

    @property
    def row_size(self) -> int:
        return self.n_units * len(self.codes)

    def initial(self, rng: np.random.Generator, intercept: Array | float = 0.0) -> Array:
        """Start near the scores ``intercept``, with no draw that depends on the labels' order."""
        parameters = np.zeros(self.n_parameters)
        (weights, bias), (embedding, _), (output, _) = self.layers(parameters)
        weights[:] = rng.normal(0, np.sqrt(2 / sum(weights.shape)), weights.shape)
        bias[:] = rng.normal(size=bias.shape)
        output[:] = rng.normal(0, np.sqrt(8 / self.n_units), output.shape)
        of_codes = np.linalg.lstsq(self.codes, intercept + np.zeros(len(self.codes)))[0]
        embedding[:] = np.outer(of_codes, output / 2)
        return parameters

    def forward(self, parameters: Tensor, X: Matrix) -> tuple[Tensor, Any]:
        first, (embedding, _), (output, _) = self.layers(parameters)
        codes = like(self.codes, parameters)
        inputs = linear_scores(X, *first).T + (codes @ embedding)[:, :, None]
        units = ACTIVATIONS[self.activation].apply(inputs)  # labels × units × rows
        return (output[:, 0] @ units).T, (X, codes, units)

    def backward(self, parameters: Tensor, saved: Any, score_gradient: Tensor) -> Tensor:
        xp, (X, codes, units) = namespace(parameters), saved
        output = self.weights(parameters)[2]
        in_output = xp.sum(units @ score_gradient.T[:, :, None], axis=0)[:, 0]
        slopes = ACTIVATIONS[self.activation].slope(units)
        slopes *= score_gradient.T[:, None, :]
        in_first = layer_gradient(X, (xp.sum(slopes, axis=0) * output).T)
        in_embedding = codes.T @ (xp.sum(slopes, axis=2) * output.T)
        # The last two layers' intercepts are idle: one repeats b, and a softmax ignores the other.
        idle = xp.zeros_like(in_output)
        return xp.concat([in_first, in_embedding.reshape(-1), idle, in_output, idle[:1]])
