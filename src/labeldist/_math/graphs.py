"""Nearest neighbours in blocks, and the sparse graphs that are built on them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from labeldist._base.types import Array, Matrix
from labeldist._math.arrays import row_blocks
from labeldist._math.kernels import squared_norms

_SPARE = 6
_TREE_FEATURES = 7
_DENSE_CELLS = 1 << 24
_DENSE_ABOVE = 0.025
_EXACT_ROWS = 20_000
_CELL_ROWS = 3000
_CELL_TREES = 4


@dataclass(frozen=True)
class Neighbors:
    """For each row, the positions of its k nearest rows and their squared distances (n × k).

    The nearest comes first; of equally near rows, the one with the lower position.
    """

    index: Array
    squared: Array

    def graph(self, weights: Array, n_columns: int | None = None) -> sparse.csr_array:
        """Return the sparse matrix with ``weights[i, j]`` at ``(i, index[i, j])``."""
        n, k = self.index.shape
        parts = (weights.ravel().copy(), self.index.ravel().copy(), np.arange(n + 1) * k)
        return sparse.csr_array(parts, shape=(n, n if n_columns is None else n_columns))

    def mean(self, values: Array, weight: Array | None = None) -> Array:
        """Average the neighbours' ``values``, under a ``weight`` for each row that was searched."""
        shares = np.ones(self.index.shape) if weight is None else weight[self.index]
        return self.graph(shares / shares.sum(axis=1, keepdims=True), len(values)) @ values


def nearest_neighbors(X: Matrix, k: int, queries: Matrix | None = None) -> Neighbors:
    """Find the k rows of ``X`` nearest to each query, exactly. With fewer rows, find them all.

    Without ``queries``, each row of ``X`` is a query and is not its own neighbour.
    """
    n = X.shape[0]
    if queries is not None:
        return _search(X, queries, min(k, n))
    found = _search(X, X, min(k + 1, n))
    others = found.index != np.arange(n)[:, None]
    others[others.all(axis=1), -1] = False  # earlier copies crowded the row itself out
    return Neighbors(found.index[others].reshape(n, -1), found.squared[others].reshape(n, -1))


def graph_neighbors(X: Matrix, k: int, rng: np.random.Generator) -> Neighbors:
    """Find each row's neighbours among the others: exactly to 20,000 rows, then approximately.

    The approximate search takes time near n ln n. It looks within the cells of a few random trees.
    """
    n = X.shape[0]
    if n <= _EXACT_ROWS or _suits_a_tree(X) or 4 * k > _CELL_ROWS:
        return nearest_neighbors(X, k)
    index, squared = np.full((n, k), -1), np.full((n, k), np.inf)
    for _ in range(_CELL_TREES):
        for cell in _cells(X, np.arange(n), rng):
            found = nearest_neighbors(X[cell], k)
            new = cell[found.index]
            known = (new[:, :, None] == index[cell][:, None, :]).any(axis=2)
            best = _nearest_first(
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


def _search(X: Matrix, queries: Matrix, k: int) -> Neighbors:
    """Shortlist with fast, rough distances, then measure the shortlist exactly."""
    n_queries, listed = queries.shape[0], min(k + _SPARE, X.shape[0])
    index, squared = np.empty((n_queries, k), dtype=np.intp), np.empty((n_queries, k))
    if not isinstance(X, np.ndarray):
        queries = sparse.csr_array(queries, dtype=np.float64)
        products = _SparseProducts(X.astype(np.float64, copy=False), k)
        for block in products.blocks(n_queries):
            found = _nearest_first(*products.shortlist(queries[block]), k)
            index[block], squared[block] = found.index, np.maximum(found.squared, 0)
        return Neighbors(index, squared)

    pending = np.arange(n_queries)
    for last in (False, True):
        if not last and _suits_a_tree(X) and n_queries > 256 and listed < len(X) // 16:
            finder: _Tree | _DenseProducts = _Tree(X, listed)
        else:
            finder = _DenseProducts(X, listed, np.float64 if last else np.float32)
        unsure = []
        for block in finder.blocks(len(pending)):
            rows = pending[block]
            points = queries[rows] if isinstance(queries, np.ndarray) else queries[rows].toarray()
            candidates, rough, error = finder.shortlist(points)
            gaps = _gaps(X, points, candidates)
            found = _nearest_first(candidates, np.einsum("ijk,ijk->ij", gaps, gaps), k)
            index[rows], squared[rows] = found.index, found.squared
            # A row off the list could be as near, unless the list reaches clearly past the k-th.
            unsure.append(rows[~(rough.max(axis=1) - error > found.squared[:, -1])])
        pending = np.concatenate(unsure)
        if not pending.size or listed == len(X):
            break
    return Neighbors(index, squared)


def _suits_a_tree(X: Matrix) -> bool:
    return not sparse.issparse(X) and X.shape[1] <= _TREE_FEATURES


class _Tree:
    """Shortlists from a k-d tree, which is much the faster with few features."""

    def __init__(self, X: Array, listed: int) -> None:
        self.tree, self.listed = KDTree(X), listed

    def blocks(self, n_queries: int) -> list[slice]:
        return list(row_blocks(n_queries, self.listed * self.tree.m))

    def shortlist(self, points: Array) -> tuple[Array, Array, Array]:
        distances, index = map(np.asarray, self.tree.query(points, np.arange(1, self.listed + 1)))
        index = np.minimum(index, self.tree.n - 1)  # an overflowed distance has no row
        return index, distances**2, 1e-12 * distances[:, -1] ** 2


class _Products:
    """Shortlists from ‖x‖² − 2x·q, for every row x and a block of queries q.

    ``rows`` is [−2x, ‖x‖²], so one product with [q, 1] gives them.
    """

    def __init__(self, rows: Array, listed: int) -> None:
        self.rows, self.listed = rows, listed
        # Only the runs of rows with the smallest minima can hold the nearest rows.
        self.run = max(1, int(np.sqrt(len(rows) / listed / 2)))
        self.n_runs = -(-len(rows) // self.run)

    def blocks(self, n_queries: int) -> list[slice]:
        size = max(len(self.rows), self.rows.shape[1] * (self.listed // 4 + 1))
        return list(row_blocks(n_queries, min(size, 1 << 17), 1 << 21))

    def _scores(self, points: Array) -> Array:
        """Return rows × queries, padded to whole runs."""
        scores = np.empty((self.n_runs * self.run, len(points)), self.rows.dtype)
        scores[len(self.rows) :] = np.inf
        extended = np.hstack([points, np.ones((len(points), 1))], dtype=self.rows.dtype)
        np.matmul(self.rows, extended.T, out=scores[: len(self.rows)])
        return scores

    def _least(self, scores: Array, own: Array) -> tuple[Array, Array]:
        """Return each query's listed rows and squared distances, given its ``own`` ‖q‖²."""
        count = len(own)
        minima = scores.reshape(self.n_runs, self.run, count).min(axis=1)
        runs = _smallest(np.ascontiguousarray(minima.T), min(self.listed, self.n_runs))
        members = (runs[:, :, None] * self.run + np.arange(self.run)).reshape(count, -1)
        rough = scores.ravel().take(members * count + np.arange(count)[:, None])
        kept = _smallest(rough, self.listed)
        index = np.minimum(np.take_along_axis(members, kept, axis=1), len(self.rows) - 1)
        return index, np.take_along_axis(rough, kept, axis=1) + own[:, None]


class _DenseProducts(_Products):
    @np.errstate(over="ignore")
    def __init__(self, X: Array, listed: int, dtype: type) -> None:
        # A value from the data as origin keeps whole numbers whole, and so keeps ties exact.
        sample = np.sort(X[:: max(1, len(X) // 64)], axis=0)
        self.origin = sample[len(sample) // 2].astype(np.float64)
        super().__init__(np.empty((len(X), X.shape[1] + 1), dtype), listed)
        for block in row_blocks(*X.shape):
            centred = X[block] - self.origin
            self.rows[block, :-1], self.rows[block, -1] = -2 * centred, squared_norms(centred)

    @np.errstate(over="ignore", invalid="ignore")
    def shortlist(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the rows, their rough squared distances, and a bound on the error of those."""
        centred, limits = points - self.origin, np.finfo(self.rows.dtype)
        own = squared_norms(centred)
        index, rough = self._least(self._scores(centred), own)
        size = 3 * own + 2 * np.abs(rough).max(axis=1)
        return index, rough, (4 + np.sqrt(points.shape[1])) * (limits.eps * size + limits.tiny)


class _SparseProducts(_Products):
    def __init__(self, X: Matrix, listed: int) -> None:
        # The few fullest columns cause nearly all the work, and dense products do that faster.
        filled = np.bincount(X.indices, minlength=X.shape[1])
        fullest = np.argsort(-filled, kind="stable")[: _DENSE_CELLS // X.shape[0]]
        self.common = np.sort(fullest[filled[fullest] > _DENSE_ABOVE * X.shape[0]])
        super().__init__(np.c_[-2 * X[:, self.common].toarray(), squared_norms(X)], listed)
        rare = -2 * X
        rare.data[np.isin(rare.indices, self.common)] = 0
        rare.eliminate_zeros()
        self.rare = rare.T.tocsr()

    @np.errstate(over="ignore", invalid="ignore")
    def shortlist(self, points: Matrix) -> tuple[Array, Array]:
        """Return the rows and their squared distances."""
        scores, rest = self._scores(points[:, self.common].toarray()), (points @ self.rare).tocoo()
        scores.ravel()[rest.col * np.intp(points.shape[0]) + rest.row] += rest.data
        return self._least(scores, squared_norms(points))


def _smallest(values: Array, count: int) -> Array:
    """Return, in rising order, the columns of each row's smallest values; ties go to the first."""
    values = np.fmin(values, np.inf)  # NaN, from overflow, counts as far
    limit = np.partition(values, count - 1, axis=1)[:, count - 1 : count]
    chosen = values <= limit
    if np.count_nonzero(chosen) > count * len(values):
        excess = chosen.sum(axis=1) - count
        rows = np.flatnonzero(excess)
        tied = values[rows] == limit[rows]
        from_end = np.cumsum(tied[:, ::-1], axis=1, dtype=np.int32)[:, ::-1]
        chosen[rows] &= ~(tied & (from_end <= excess[rows, None]))
    starts = np.arange(len(values))[:, None] * values.shape[1]
    return np.flatnonzero(chosen).reshape(-1, count) - starts


def _nearest_first(index: Array, squared: Array, k: int) -> Neighbors:
    order = np.lexsort((index, squared), axis=1)[:, :k]
    return Neighbors(*(np.take_along_axis(part, order, axis=1) for part in (index, squared)))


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
