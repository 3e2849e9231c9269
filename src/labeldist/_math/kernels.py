"""Distances, the RBF kernel exp(−γ‖a − b‖²) and its low-rank form.

Rows may be NumPy arrays, SciPy sparse arrays or PyTorch tensors. Distances come from inner
products, so centre dense features first: a large offset would swallow their digits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labeldist._base.storable import storable
from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import like, namespace, row_blocks, to_numpy

_WIDTH_SAMPLE = 1000
_LEAST_EXPONENT = -60.0  # subnormal numbers would slow every later product tenfold


def squared_norms(X: Matrix | Tensor) -> Tensor:
    if sparse.issparse(X):
        return X.multiply(X).sum(axis=1)
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else (X * X).sum(1)


def inner_products(A: Matrix | Tensor, B: Matrix | Tensor) -> Tensor:
    """Return A·Bᵀ as a dense array."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return A @ B.T
    # Columns that many rows fill cause nearly all the work, and dense products do that faster.
    meetings = np.bincount(A.indices, minlength=A.shape[1]) * np.bincount(
        B.indices, minlength=B.shape[1]
    )
    common = meetings > A.shape[0] * B.shape[0] / 400
    if meetings.sum() < 1 << 18 or not common.any():
        return (A @ B.T).toarray()
    products = (A[:, ~common] @ B[:, ~common].T).toarray()
    products += A[:, common].toarray() @ B[:, common].toarray().T
    return products


def squared_distances(A: Matrix | Tensor, B: Matrix | Tensor) -> Tensor:
    """Return ‖a − b‖² for each row a of ``A`` and b of ``B``."""
    distances = inner_products(A, B)
    distances *= -2
    distances += squared_norms(A)[:, None]
    distances += squared_norms(B)
    return _at_least(distances, 0.0)


def rbf(A: Matrix | Tensor, B: Matrix | Tensor, gamma: float) -> Tensor:
    """Return the kernel between each row of ``A`` and each row of ``B``."""
    distances = squared_distances(A, B)
    distances *= -gamma
    return exponential(distances)


def exponential(exponents: Tensor) -> Tensor:
    """Return exp(exponents), overwriting them."""
    exponents = _at_least(exponents, _LEAST_EXPONENT)
    return (
        np.exp(exponents, out=exponents) if isinstance(exponents, np.ndarray) else exponents.exp_()
    )


def _at_least(values: Tensor, least: float) -> Tensor:
    if isinstance(values, np.ndarray):
        return np.maximum(values, least, out=values)
    return values.clamp_(min=least)


def rbf_product(X: Matrix | Tensor, centres: Matrix | Tensor, gamma: float, coef: Tensor) -> Tensor:
    """Return rbf(X, centres) @ coef without holding the whole kernel."""
    blocks = row_blocks(X.shape[0], centres.shape[0], 1 << 21)
    return namespace(coef).concat([rbf(X[rows], centres, gamma) @ coef for rows in blocks])


def mean_distance(X: Matrix | Tensor, rng: np.random.Generator) -> float:
    """Return the mean distance between two rows, from at most 1,000 rows; 1 if all are equal."""
    n = X.shape[0]
    sample = X if n <= _WIDTH_SAMPLE else X[np.sort(rng.choice(n, _WIDTH_SAMPLE, replace=False))]
    distances = np.sqrt(to_numpy(squared_distances(sample, sample)))
    np.fill_diagonal(distances, 0)
    return float(distances.sum(dtype=np.float64) / max(distances.size - len(distances), 1)) or 1.0


def default_gamma(X: Matrix | Tensor, rng: np.random.Generator) -> float:
    """Return γ = 1/(2σ²), with σ the mean distance between rows."""
    return 0.5 / mean_distance(X, rng) ** 2


def inverse_root(kernel: Tensor) -> Tensor:
    """Return R with R·Rᵀ = kernel⁻¹, less the directions that are rounding noise."""
    xp = namespace(kernel)
    values, vectors = xp.linalg.eigh(xp.astype(kernel, xp.float64))
    kept = values > 10 * xp.finfo(kernel.dtype).eps * values[-1]
    return xp.astype(vectors[:, kept] / xp.sqrt(values[kept]), kernel.dtype)


@storable("nystroem")
@dataclass(frozen=True)
class Nystroem:
    """Features Φ = rbf(X, landmarks) @ projection, whose inner products approach the kernel.

    They match it exactly when every row is a landmark.
    """

    landmarks: Matrix
    gamma: float
    projection: Array

    @classmethod
    def fit(
        cls, X: Matrix, n_landmarks: int, rng: np.random.Generator, gamma: float | None = None
    ) -> "Nystroem":
        """Draw landmarks from the rows of ``X``. ``gamma`` defaults to :func:`default_gamma`."""
        n = X.shape[0]
        gamma = default_gamma(X, rng) if gamma is None else gamma
        rows = np.arange(n) if n <= n_landmarks else rng.choice(n, n_landmarks, replace=False)
        landmarks = X[np.sort(rows)]
        return cls(landmarks, gamma, inverse_root(rbf(landmarks, landmarks, gamma)))

    def transform(self, X: Matrix | Tensor) -> Tensor:
        """Return Φ, which has at most as many columns as there are landmarks."""
        return self._product(X, self.projection)

    def product(self, X: Matrix | Tensor, weights: Array) -> Tensor:
        """Return Φ @ weights, far faster than through :meth:`transform`."""
        return self._product(X, self.projection @ weights)

    def _product(self, X: Matrix | Tensor, coef: Array) -> Tensor:
        if isinstance(X, np.ndarray) or sparse.issparse(X):
            return rbf_product(X, self.landmarks, self.gamma, coef)
        landmarks = self.landmarks.toarray() if sparse.issparse(self.landmarks) else self.landmarks
        return rbf_product(X, like(landmarks, X), self.gamma, like(coef, X))
