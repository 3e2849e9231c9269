"""Distances that stress what a fitted kernel model responds to.

The mean outer product of the model's gradients says how much each direction matters. The model
is then fitted again under that metric.
"""

import numpy as np

from labeldist._base.types import Array
from labeldist._math.kernels import Kernel, squared_distances

_PROBES = 400
_KEPT_OF_PLAIN = 0.02


def gradient_products(
    X: Array, kernel: Kernel, coef: Array, rng: np.random.Generator, *, diagonal: bool
) -> Array:
    """Return Σ ∇f·∇fᵀ over some rows and all outputs of f = k(·, X) @ coef, up to a factor.

    With ``diagonal``, return only its diagonal.
    """
    probes = X[rng.permutation(len(X))[:_PROBES]]
    slopes = kernel.slope(squared_distances(probes, X))
    total = np.zeros(X.shape[1] if diagonal else (X.shape[1],) * 2)
    for column in (coef / (np.abs(coef).max() or 1)).T.astype(X.dtype):
        gradients = slopes @ (X * column[:, None]) - (slopes @ column)[:, None] * probes
        total += (
            np.einsum("ij,ij->j", gradients, gradients) if diagonal else gradients.T @ gradients
        )
    return total


def stretch_from(products: Array, X: Array) -> Array:
    """Return a factor for each column, or a matrix, that leaves the spread of ``X`` as it is."""
    if products.ndim == 1:
        strength = products
    else:
        values, axes = np.linalg.eigh(products)
        strength = np.sqrt(np.maximum(values, 0))  # q² estimates are noisier than q
    stretch = np.sqrt(strength / (strength.mean() or 1) + _KEPT_OF_PLAIN)
    stretch = stretch if products.ndim == 1 else (axes * stretch) @ axes.T
    before, after = X.var(axis=0).sum(), stretched(X, stretch).var(axis=0).sum()
    return (stretch * np.sqrt(before / after if after else 1)).astype(np.float32)


def stretched(X: Array, stretch: Array | None) -> Array:
    if stretch is None:
        return X
    stretch = stretch.astype(X.dtype, copy=False)
    return X * stretch if stretch.ndim == 1 else X @ stretch
