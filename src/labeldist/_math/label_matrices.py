"""m × m summaries of how the labels' shares move together, under row weights."""

import numpy as np

from labeldist._base.types import Array
from labeldist._math.graphs import affine_weights


def gram(shares: Array, weight: Array) -> Array:
    """Return Σ_i weight_i·d_i·d_iᵀ."""
    return shares.T @ (weight[:, None] * shares)


def squared_gaps(products: Array) -> Array:
    """Return the squared distances between the vectors whose Gram matrix is ``products``."""
    own = products.diagonal()
    return np.maximum(own[:, None] + own - 2 * products, 0)


def correlations(shares: Array, weight: Array) -> Array:
    """Return the correlations between columns. A constant column has 0 with every column."""
    covariance = gram(shares - np.average(shares, axis=0, weights=weight), weight / weight.sum())
    deviations = np.sqrt(covariance.diagonal())
    scale = (deviations > 1e-12) / np.maximum(deviations, 1e-12)
    return covariance * scale * scale[:, None]


def correlation_laplacian(shares: Array, weight: Array) -> Array:
    """Return the A for which pᵀAp = ½ Σ_jk corr(d_j, d_k)·(p_j − p_k)²."""
    related = correlations(shares, weight)
    return np.diag(related.sum(axis=1)) - related


def affine_mix(shares: Array, weight: Array) -> Array:
    """Return Z, whose column j sums to 1 and best rebuilds label j from the other labels."""
    products, m = gram(shares, weight), shares.shape[1]
    mix = np.zeros((m, m))
    for j in range(m):
        of_gaps = products - products[j] - products[:, j, None] + products[j, j]
        others = np.arange(m) != j
        of_gaps = of_gaps[others][:, others]
        # Rounding must not pick the mix where all labels are equal.
        mix[others, j] = affine_weights(of_gaps * (np.trace(of_gaps) > 1e-12 * products[j, j]))
    return mix


def label_manifold(shares: Array, weight: Array) -> Array:
    """Return the A for which pᵀAp = ‖p(I − Z)‖², with Z from :func:`affine_mix`."""
    residual = np.eye(shares.shape[1]) - affine_mix(shares, weight)
    return residual @ residual.T
