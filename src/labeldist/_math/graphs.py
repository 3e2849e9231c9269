"""Each row's neighbours among the others, and the sparse graphs that are built on them."""

import numpy as np
from scipy import sparse

from labeldist._base.types import Array, Matrix
from labeldist._math.arrays import row_blocks
from labeldist._math.nearest import Neighbors, Search, suits_a_tree

_EXACT_ROWS = 20_000
_CELL_ROWS = 3000
_CELL_TREES = 4


def nearest_neighbors(X: Matrix, k: int, queries: Matrix | None = None) -> Neighbors:
    """Find the k rows of ``X`` nearest to each query, exactly. With fewer rows, find them all.

    Without ``queries``, each row of ``X`` is a query and is not its own neighbour.
    """
    n = X.shape[0]
    if queries is not None:
        return Search(X).nearest(queries, k)
    found = Search(X).nearest(X, k + 1)
    others = found.index != np.arange(n)[:, None]
    others[others.all(axis=1), -1] = False  # earlier copies crowded the row itself out
    return Neighbors(found.index[others].reshape(n, -1), found.squared[others].reshape(n, -1))


def graph_neighbors(X: Matrix, k: int, rng: np.random.Generator) -> Neighbors:
    """Find each row's neighbours among the others: exactly to 20,000 rows, then approximately.

    The approximate search takes time near n ln n. It looks within the cells of a few random trees.
    """
    n = X.shape[0]
    if n <= _EXACT_ROWS or suits_a_tree(X) or 4 * k > _CELL_ROWS:
        return nearest_neighbors(X, k)
    index, squared = np.full((n, k), -1), np.full((n, k), np.inf)
    for _ in range(_CELL_TREES):
        for cell in _cells(X, np.arange(n), rng):
            found = nearest_neighbors(X[cell], k)
            new = cell[found.index]
            known = (new[:, :, None] == index[cell][:, None, :]).any(axis=2)
            best = Neighbors.among(
                np.hstack([index[cell], new]),
                np.hstack([squared[cell], np.where(known, np.inf, found.squared)]),
                k,
            )
            index[cell], squared[cell] = best.index, best.squared
    return Neighbors(index, squared)


def heat_graph(neighbors: Neighbors, width: float) -> sparse.csr_array:
    """Join each row to its neighbours, both ways, with the weight exp(−distance² / 2·width²)."""
    directed = neighbors.graph(np.exp(-neighbors.squared / (2 * width**2)))
    return sparse.csr_array(directed.maximum(directed.T))


def laplacian(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Return G = diag(A·1) − A, for which tr(FᵀGF) = ½ Σ a_ij ‖f_i − f_j‖²."""
    return sparse.csr_array(sparse.diags_array(adjacency.sum(axis=1)) - adjacency)


def affine_weights(gram: Array, ridge: float = 1e-3) -> Array:
    """Return the weights, summing to 1, that best rebuild a point from its neighbours.

    ``gram`` is … × k × k: the products of the neighbours' differences from the point.
    """
    k = gram.shape[-1]
    trace = np.trace(gram, axis1=-2, axis2=-1)[..., None, None]
    steadied = gram / np.where(trace > 0, trace, 1) + ridge * np.eye(k)
    weights = np.linalg.solve(steadied, np.ones((k, 1)))[..., 0]
    return weights / weights.sum(axis=-1, keepdims=True)


def lle_weights(X: Matrix, neighbors: Neighbors, ridge: float = 1e-3) -> sparse.csr_array:
    """Return the n × n weights of locally linear embedding, which rebuild each row of ``X``."""
    n, k = neighbors.index.shape
    weights = np.empty((n, k))
    for rows in row_blocks(n, k * max(k, X.size // n)) if k else ():
        gaps = _gaps(X, X[rows], neighbors.index[rows])
        if not isinstance(gaps, np.ndarray):
            gram = np.empty((gaps.shape[0] // k, k, k))
            parts = [gaps[place::k] for place in range(k)]
            for a, b in zip(*np.triu_indices(k), strict=True):
                gram[:, a, b] = gram[:, b, a] = (parts[a] * parts[b]).sum(axis=1)
        else:
            gram = gaps @ gaps.transpose(0, 2, 1)
        weights[rows] = affine_weights(gram, ridge)
    return neighbors.graph(weights)


def _gaps(X: Matrix, points: Matrix, index: Array) -> Matrix:
    """Return X[index] − points: n × k × q, or sparse with k rows for each point."""
    if not isinstance(X, np.ndarray):
        return X[index.ravel()] - points[np.repeat(np.arange(len(index)), index.shape[1])]
    gaps = X[index].astype(np.float64, copy=False)
    gaps -= points[:, None, :]
    return gaps


def _cells(X: Matrix, rows: Array, rng: np.random.Generator) -> list[Array]:
    """Halve ``rows`` along the line between two groups of them, until the parts are small."""
    if len(rows) <= _CELL_ROWS:
        return [np.sort(rows)]
    sample = X[rng.choice(rows, 256, replace=False)]
    sides = np.zeros(256)
    sides[:2] = 1, -1
    for _ in range(2):
        along = sample @ (sides @ sample)
        sides = np.sign(along - np.median(along))
        sides -= sides.mean()
    order = np.argsort(X[rows] @ (sides @ sample), kind="stable")
    low, high = np.array_split(rows[order], 2)
    return _cells(X, low, rng) + _cells(X, high, rng)
