"""Enhancers that solve for every row's scores at once, over a neighbour graph."""

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_expit

from labeldist._base.errors import check_number
from labeldist._base.memory import check_memory
from labeldist._base.types import Array, Matrix
from labeldist._math.graphs import Neighbors, graph_neighbors, heat_graph, lle_weights
from labeldist._math.simplex import softmax
from labeldist.enhance.base import Enhancer
from labeldist.enhance.logical import Logical

_BYTES_PER_EDGE = 80


def _neighbors(X: Matrix, k: int, rng: np.random.Generator) -> Neighbors:
    check_number("n_neighbors", k, 1, whole=True)
    n = X.shape[0]
    what = f"A graph of {n:,} rows with {k:,} neighbours each"
    check_memory(_BYTES_PER_EDGE * n * min(n, k), what, "Lower n_neighbors.")
    return graph_neighbors(X, k, rng)


def affinities(
    X: Matrix, weight: Array, k: int, width: float | None, rng: np.random.Generator
) -> sparse.csr_array:
    """Return the heat weights among k neighbours, times the geometric mean of the rows' weights.

    With no ``width``, it is the root mean square distance to a neighbour, in any units.
    """
    if width is not None:
        check_number("width", width, 1e-150)
    neighbors = _neighbors(X, k, rng)
    if width is None:
        width = np.sqrt(neighbors.squared.sum() / max(neighbors.squared.size, 1)) or 1.0
    root = sparse.diags_array(np.sqrt(weight))
    return sparse.csr_array(root @ heat_graph(neighbors, width) @ root)


class LabelPropagation(Enhancer, stored_as="label-propagation"):
    """softmax(F) at the fixed point F = alpha·SF + (1 − alpha)·L.

    S holds the heat weights among ``n_neighbors`` neighbours, divided on both sides by the square
    root of their sums. ``width`` is their σ; None takes the root mean square distance.
    """

    alpha: float = 0.5
    n_neighbors: int = 20
    width: float | None = None

    _answers_new_rows = False

    def _fit(self, X: Matrix, logical: Logical, weight: Array) -> Array:
        check_number("alpha", self.alpha, 0, 0.9999)
        graph = affinities(X, weight, self.n_neighbors, self.width, self._rng())
        degree = graph.sum(axis=1)
        root = sparse.diags_array(1 / np.sqrt(np.where(degree > 0, degree, 1)))
        spread = self.alpha * (root @ graph @ root)
        # Solving for √weight·F keeps the system symmetric and lets heavy rows lead.
        scale = np.sqrt(weight / weight.max())[:, None]
        start = scale * logical.mean
        system = LinearOperator(
            (start.size, start.size),
            lambda flat: flat - (spread @ flat.reshape(start.shape)).ravel(),
            dtype=np.float64,
        )
        solved = cg(system, (1 - self.alpha) * start.ravel(), rtol=1e-10)[0]
        return softmax(solved.reshape(start.shape) / scale)


class ManifoldLearning(Enhancer, stored_as="manifold-learning"):
    """Shares from the F that minimises ‖F − BF‖² + ridge·‖F‖² and stays ``margin`` clear of 0.

    A relevant label's score is at least ``margin`` and an irrelevant one's at most its negative.
    B rebuilds each row's features from ``n_neighbors`` others; None takes one for each label.
    The shares are in proportion to sigmoid(F), or to exp(F) without ``squash``. Nothing bounds F
    from above, so the latter can give one label nearly everything.
    """

    n_neighbors: int | None = None
    margin: float = 1.0
    ridge: float = 1e-5
    squash: bool = True
    max_iter: int = 100

    _answers_new_rows = False

    def _fit(self, X: Matrix, logical: Logical, weight: Array) -> Array:
        check_number("margin", self.margin)
        check_number("ridge", self.ridge)
        check_number("max_iter", self.max_iter, 1, whole=True)
        n, m = logical.mean.shape
        k = m if self.n_neighbors is None else self.n_neighbors
        rebuild = lle_weights(X, _neighbors(X, k, self._rng()))
        share = weight / weight.mean()
        residual = sparse.diags_array(np.sqrt(share)) @ (sparse.eye_array(n) - rebuild)
        hessian = sparse.csr_array(residual.T @ residual + sparse.diags_array(self.ridge * share))
        edge = self.margin * (2 * logical.mean - 1)
        free = np.isnan(logical.level) | (edge == 0)
        low = np.where(free | (edge < 0), -np.inf, edge)
        high = np.where(free | (edge > 0), np.inf, edge)

        def objective(flat: Array) -> tuple[float, Array]:
            gradient = (hessian @ flat.reshape(n, m)).ravel()
            return flat @ gradient / 2, gradient

        solution = optimize.minimize(
            objective,
            edge.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(low.ravel(), high.ravel()),
            options={"maxiter": self.max_iter, "maxcor": 5, "ftol": 1e-12, "gtol": 1e-9},
        )
        scores = solution.x.reshape(n, m)
        return softmax(log_expit(scores) if self.squash else scores)
