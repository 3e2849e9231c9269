"""Feed-forward networks as maps from features to scores, with their gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from labeldist._base.storable import storable
from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import namespace
from labeldist._math.special import softplus_and_sigmoid
from labeldist.objectives.linear import Linear, linear_scores

_LEAK = 0.3


def _sigmoid(inputs: Tensor) -> Tensor:
    units = namespace(inputs).tanh(0.5 * inputs)  # cannot overflow, unlike exp
    units *= 0.5
    units += 0.5
    return units


def _is_positive(units: Tensor) -> Tensor:
    return namespace(units).astype(units > 0, units.dtype)


@dataclass(frozen=True)
class Activation:
    """``slope`` gives the derivative from the function's output, so inputs need not be kept."""

    apply: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Tensor]


ACTIVATIONS = {
    "sigmoid": Activation(_sigmoid, lambda h: h * (1 - h)),
    "centred_sigmoid": Activation(lambda z: namespace(z).tanh(z / 2) / 2, lambda h: 0.25 - h * h),
    "tanh": Activation(lambda z: namespace(z).tanh(z), lambda h: 1 - h * h),
    "relu": Activation(lambda z: z * _is_positive(z), _is_positive),
    "leaky_relu": Activation(
        lambda z: namespace(z).maximum(z, _LEAK * z),
        lambda h: _LEAK + (1 - _LEAK) * _is_positive(h),
    ),
    "softplus": Activation(lambda z: softplus_and_sigmoid(z)[0], lambda h: -namespace(h).expm1(-h)),
}


class Layered:
    """A map whose flat parameters are dense layers: the rows of each W, then its b.

    The first layer reads the features. A map that also has parameters for each training row
    gets the pair (features, row positions) in place of X.
    """

    has_row_parameters = False

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's number of inputs and of outputs."""
        raise NotImplementedError

    @property
    def n_outputs(self) -> int:
        return self.shapes[-1][1]

    @property
    def n_parameters(self) -> int:
        return sum((n_in + 1) * n_out for n_in, n_out in self.shapes)

    @property
    def row_size(self) -> int:
        """How many working numbers a row takes."""
        return sum(n_out for _, n_out in self.shapes)

    def initial(self, rng: np.random.Generator, intercept: Array | float = 0.0) -> Array:
        """Draw the hidden layers, and let the last give every row the scores ``intercept``.

        A last layer of zeros favours no label, so the fit does not depend on the labels' order.
        """
        parameters = np.zeros(self.n_parameters)
        *hidden, (_, last_intercept) = self.layers(parameters)
        for weights, _ in hidden:
            limit = np.sqrt(6 / sum(weights.shape))
            weights[:] = rng.uniform(-limit, limit, weights.shape)
        last_intercept[:] = intercept
        return parameters

    def layers(self, parameters: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return views of each layer's W and b."""
        layers, start = [], 0
        for n_in, n_out in self.shapes:
            stop = start + (n_in + 1) * n_out
            stacked = parameters[start:stop].reshape(n_in + 1, n_out)
            layers.append((stacked[:-1], stacked[-1]))
            start = stop
        return layers

    def weights(self, parameters: Tensor) -> list[Tensor]:
        return [weights for weights, _ in self.layers(parameters)]

    def forward(self, parameters: Tensor, X: Matrix) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def backward(self, parameters: Tensor, saved: Any, score_gradient: Tensor) -> Tensor:
        raise NotImplementedError


def layer_gradient(inputs: Matrix, output_gradient: Tensor) -> Tensor:
    """Return the flat gradient in one layer's W and b."""
    return Linear(inputs.shape[1], output_gradient.shape[1]).backward(None, inputs, output_gradient)


def input_gradient(weights: Tensor, output_gradient: Tensor) -> Tensor:
    """Return the gradient in one layer's inputs, column-major like its outputs."""
    return (weights @ output_gradient.T).T


@storable("network")
@dataclass(frozen=True)
class Network(Layered):
    """Dense layers of the given ``sizes``, from features to scores. Two sizes give XW + b."""

    sizes: tuple[int, ...]
    activation: str = "sigmoid"

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise(self.sizes))

    def forward(self, parameters: Tensor, X: Matrix) -> tuple[Tensor, list[Matrix]]:
        """Return the scores, and the inputs of each layer."""
        *hidden, last = self.layers(parameters)
        inputs = [X]
        for layer in hidden:
            inputs.append(ACTIVATIONS[self.activation].apply(linear_scores(inputs[-1], *layer)))
        return linear_scores(inputs[-1], *last), inputs

    def backward(self, parameters: Tensor, saved: list[Matrix], score_gradient: Tensor) -> Tensor:
        return self._backward(parameters, saved, score_gradient)[0]

    def backward_to_input(
        self, parameters: Tensor, saved: list[Matrix], score_gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the gradients in the parameters and in X, for a network that another feeds."""
        gradient, in_first_layer = self._backward(parameters, saved, score_gradient)
        return gradient, input_gradient(self.weights(parameters)[0], in_first_layer)

    def _backward(
        self, parameters: Tensor, saved: list[Matrix], gradient: Tensor
    ) -> tuple[Tensor, Tensor]:
        pieces = [layer_gradient(saved[-1], gradient)]
        for depth, weights in reversed(list(enumerate(self.weights(parameters)))[1:]):
            gradient = input_gradient(weights, gradient)
            gradient *= ACTIVATIONS[self.activation].slope(saved[depth])
            pieces.append(layer_gradient(saved[depth - 1], gradient))
        return namespace(gradient).concat(pieces[::-1]), gradient
