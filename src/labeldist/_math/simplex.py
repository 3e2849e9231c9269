"""Maps onto the simplex. They work along axis 1 of NumPy arrays and PyTorch tensors.

With few labels, sums over a row are several times faster on column-major arrays. Every function
here keeps the memory order that it is given.
"""

import numpy as np

from labeldist._base.types import Array, Tensor
from labeldist._math.arrays import namespace

SMALLEST_SHARE = 1e-300


def row_sums(values: Tensor) -> Tensor:
    """Sum along axis 1, keeping that axis."""
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f":
        return (values @ np.ones(values.shape[1], values.dtype))[:, None]  # fast in either order
    return namespace(values).sum(values, axis=1, keepdims=True)


def normalize(amounts: Tensor) -> Tensor:
    """Rescale each row to sum to 1. A row of zeros stays as it is."""
    totals = row_sums(amounts)
    return amounts / (totals + (totals == 0))


def softmax_parts(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return softmax(scores) and ln Σ exp(scores), the latter with its axis kept."""
    shares, peak, totals = _softmax(scores)
    return shares, peak + namespace(scores).log(totals)


def softmax(scores: Tensor) -> Tensor:
    return _softmax(scores)[0]


def _softmax(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    xp = namespace(scores)
    peak = xp.max(scores, axis=1, keepdims=True)
    shares = xp.exp(scores - peak)
    totals = row_sums(shares)
    return shares / totals, peak, totals


def log_softmax(scores: Tensor) -> Tensor:
    """Return ln softmax(scores), which stays finite where the softmax underflows."""
    xp = namespace(scores)
    lowered = scores - xp.max(scores, axis=1, keepdims=True)
    return lowered - xp.log(row_sums(xp.exp(lowered)))


def through_softmax(shares: Tensor, gradient: Tensor) -> Tensor:
    """Turn a gradient with respect to softmax(scores) into one with respect to the scores."""
    return shares * (gradient - row_sums(gradient * shares))


def project(points: Array) -> Array:
    """Return the distribution nearest to each row in Euclidean distance."""
    points = points - points.max(axis=1, keepdims=True)  # huge values would swallow the 1 below
    falling = -np.sort(-points, axis=1)
    levels = (np.cumsum(falling, axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - levels.max(axis=1, keepdims=True), 0)


def entropy(shares: Tensor) -> Tensor:
    """Return each row's entropy in nats, with 0 ln 0 = 0."""
    return -row_sums(shares * namespace(shares).log(shares + (shares == 0)))[:, 0]
