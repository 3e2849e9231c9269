"""Distances, kernels on them, and the low-rank form of the RBF kernel exp(−γ‖a − b‖²).

Rows may be NumPy arrays, SciPy sparse arrays or PyTorch tensors. Distances come from inner
products, so centre dense features first: a large offset would swallow their digits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from labeldist._base.storable import storable
from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import dense, like, namespace, row_blocks, to_numpy

SHAPES = ("rbf", "matern", "laplace")

_CACHE_CELLS = 1 << 16
_WIDTH_SAMPLE = 1000
_LEAST_EXPONENT = -30.0  # subnormal numbers would slow every later product tenfold


def squared_norms(X: Matrix | Tensor) -> Tensor:
    if sparse.issparse(X):
        return X.multiply(X).sum(axis=1)
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else (X * X).sum(1)


def inner_products(A: Matrix | Tensor, B: Matrix | Tensor) -> Tensor:
    """Return A·Bᵀ as a dense array."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        products = A @ B.T
        return np.ascontiguousarray(products) if isinstance(products, np.ndarray) else products
    # Columns that many rows fill cause nearly all the work, and dense products do that faster.
    meetings = np.bincount(A.indices, minlength=A.shape[1]) * np.bincount(
        B.indices, minlength=B.shape[1]
    )
    common = meetings > A.shape[0] * B.shape[0] / 400
    if meetings.sum() < 1 << 18 or not common.any():
        return (A @ B.T).toarray(order="C")
    products = (A[:, ~common] @ B[:, ~common].T).toarray(order="C")
    products += A[:, common].toarray() @ B[:, common].toarray().T
    return products


def squared_distances(A: Matrix | Tensor, B: Matrix | Tensor, norms: Tensor = None) -> Tensor:
    """Return ‖a − b‖² for each row a of ``A`` and b of ``B``. ``norms`` may give ‖b‖²."""
    distances = inner_products(A, B)
    distances *= -2
    distances += squared_norms(A)[:, None]
    distances += squared_norms(B) if norms is None else norms
    return _at_least(distances, 0.0)


@storable("kernel-function")
@dataclass(frozen=True)
class Kernel:
    """A function of r = distance / width that falls from 1.

    From smooth to rough, ``shape`` is "rbf", exp(−r²); "matern", (1 + 2r)·exp(−2r); or "laplace",
    exp(−r).
    """

    shape: str
    width: float

    def of(self, squared: Tensor) -> Tensor:
        """Return the kernel at these squared distances, as a new array."""
        if not isinstance(squared, np.ndarray) or squared.size <= _CACHE_CELLS:
            return self._of_block(squared)
        values = np.empty(squared.shape, squared.dtype)
        for rows in row_blocks(len(squared), squared.shape[1], _CACHE_CELLS):
            values[rows] = self._of_block(squared[rows])
        return values

    def _of_block(self, squared: Tensor) -> Tensor:
        if self.shape == "rbf":
            return _exponential(squared * (-1 / self.width**2))
        exponents = namespace(squared).sqrt(squared)
        exponents *= (-2 if self.shape == "matern" else -1) / self.width
        exponents = _at_least(exponents, _LEAST_EXPONENT)
        if self.shape == "laplace":
            return _exponential(exponents)
        values = 1 - exponents
        values *= _exponential(exponents)
        return values

    def slope(self, squared: Array) -> Array:
        """Return −∂k/∂(distance²), up to a constant factor; 0 at the cusp of "laplace"."""
        if self.shape == "rbf":
            return self.of(squared)
        if self.shape == "matern":
            return Kernel("laplace", self.width / 2).of(squared)
        apart = squared > 1e-5 * squared.mean()
        return self.of(squared) * apart / np.sqrt(np.where(apart, squared, 1))

    def product(
        self, X: Matrix | Tensor, centres: Matrix | Tensor, coef: Tensor, norms: Tensor = None
    ) -> Tensor:
        """Return k(X, centres) @ coef without holding the whole kernel."""
        blocks = row_blocks(X.shape[0], centres.shape[0], _block_cells(X))
        norms = squared_norms(centres) if norms is None else norms
        parts = [self.of(squared_distances(X[rows], centres, norms)) @ coef for rows in blocks]
        return namespace(coef).concat(parts)


def _block_cells(X: Matrix | Tensor) -> int:
    """Dense blocks should stay in the cache. Sparse products and GPUs pay more for each call."""
    return 1 << (18 if isinstance(X, np.ndarray) and X.shape[1] < 100 else 21)


@storable("kernel-sum")
@dataclass(frozen=True)
class KernelSum:
    """The function intercept + k(x, centres) @ coef, evaluated in double precision."""

    kernel: Kernel
    centres: Matrix
    coef: Array
    intercept: Array

    def __call__(self, X: Matrix) -> Array:
        centres, norms = self._in_double
        return self.kernel.product(X.astype(np.float64), centres, self.coef, norms) + self.intercept

    @cached_property
    def _in_double(self) -> tuple[Matrix, Array]:
        centres = self.centres.astype(np.float64)
        return centres, squared_norms(centres)


def rbf(A: Matrix | Tensor, B: Matrix | Tensor, gamma: float) -> Tensor:
    """Return the kernel between each row of ``A`` and each row of ``B``."""
    distances = squared_distances(A, B)
    distances *= -gamma
    return _exponential(distances)


def _exponential(exponents: Tensor) -> Tensor:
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
    return Kernel("rbf", max(float(gamma), 1e-300) ** -0.5).product(X, centres, coef)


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
        landmarks = dense(self.landmarks)
        return rbf_product(X, like(landmarks, X), self.gamma, like(coef, X))
