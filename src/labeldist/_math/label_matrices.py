"""m × m summaries of how the labels' shares move together, under row weights."""

import numpy as np

from labeldist._base.types import Array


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
    """Return Z, whose column j sums to 1 and best rebuilds label j from the other labels.

    These are the weights of locally linear embedding. One eigendecomposition serves all labels:
    v = z_j − e_j minimises vᵀ(G + ridge_j·I)v, given that v sums to 0 and v_j = −1.
    """
    m = shares.shape[1]
    products = gram(shares - shares.mean(axis=1, keepdims=True), weight / weight.sum())
    ridges = 1e-3 * squared_gaps(products).sum(axis=0) + 1e-20
    sizes, axes = np.linalg.eigh(products)
    pulls = axes.T @ (np.eye(m) - 1 / m)
    directions = axes @ (pulls / (np.maximum(sizes, 0)[:, None] + ridges))
    return np.eye(m) - directions / directions.diagonal()


def label_manifold(shares: Array, weight: Array) -> Array:
    """Return the A for which pᵀAp = ‖p(I − Z)‖², with Z from :func:`affine_mix`."""
    residual = np.eye(shares.shape[1]) - affine_mix(shares, weight)
    return residual @ residual.T
