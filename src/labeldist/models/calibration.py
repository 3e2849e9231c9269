"""Setting how far predictions depart from the training mean, from held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from labeldist._base.storable import storable
from labeldist._base.types import Array
from labeldist._math.simplex import normalize, softmax
from labeldist.models.lesson import Truth

MOST_SHARPENING = 3.0
PRIOR_ROWS = 3.0
"""Weights are pulled towards their starting values with the force of about this many rows."""


@storable("calibration")
@dataclass(frozen=True)
class Calibration:
    """Joins a model's views p_k of a row into anchor · Π (p_k / anchor)^weight_k, normalised.

    Weights that total over 1 sharpen, and weights of 0 give the anchor. No share comes out below
    ``floor`` times the anchor's.
    """

    weights: Array
    anchor: Array
    floor: float

    @classmethod
    def even(cls, n_views: int, anchor: Array, n_rows: int) -> "Calibration":
        return cls(np.full(n_views, 1 / n_views), anchor, share_floor(n_rows))

    def fitted(self, views: Array, truth: Truth, excess: float = 0.0) -> "Calibration":
        """Minimise KL on ``views`` (k × rows × m), each predicted without its row.

        ``excess`` is the KL that they lose only by being noisier than the model's real predictions.
        """
        start, base = self.weights, np.log(truth.anchor)
        moves = np.log(views) - base
        unit = truth.loss(softmax(base + moves.mean(axis=0))) + 1e-12
        pull = PRIOR_ROWS / truth.n_effective

        def objective(weights: Array) -> tuple[float, Array]:
            value, gradient = truth.judge(base + np.tensordot(weights, moves, 1))
            factor, growth = noise_factor(weights.sum())
            value -= factor * excess
            slope = np.tensordot(moves, gradient, 2) - growth * excess
            slope = slope / unit + 2 * pull * (weights - start)
            return value / unit + pull * np.sum((weights - start) ** 2), slope

        weights = minimize_within(objective, start, [(0, MOST_SHARPENING)] * len(start))
        return replace(self, weights=weights)

    def apply(self, views: Array, anchor: Array | None = None) -> Array:
        anchor = self.anchor if anchor is None else anchor
        base = np.log(anchor)
        scores = np.tensordot(self.weights, np.log(views), 1) + (1 - self.weights.sum()) * base
        return floored(softmax(scores), anchor, self.floor)


def noise_factor(sharpness: float) -> tuple[float, float]:
    """Return how sharpening scales the KL that noise costs, and the slope of that.

    It grows as the square, and linearly once errors are large.
    """
    return (sharpness**2, 2 * sharpness) if sharpness < 1 else (sharpness, 1.0)


def share_floor(n_rows: int) -> float:
    """n rows cannot show that a label is much rarer than 1/n of its usual share."""
    return 0.01 / n_rows


def floored(shares: Array, anchor: Array, floor: float) -> Array:
    return normalize(np.maximum(shares, floor * anchor))


def minimize_within(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    bounds: Sequence[tuple[float, float]] | None,
) -> Array:
    """Minimise a smooth function of a few numbers, whose value is about 1."""
    options = {"maxiter": 60, "ftol": 1e-7, "gtol": 1e-5}
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x  # type: ignore[call-overload]
