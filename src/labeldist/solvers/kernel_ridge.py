"""Kernel ridge regression with a free intercept, and its held-out predictions in closed form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import get_lapack_funcs

from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import like, namespace, row_blocks, to_device, to_numpy
from labeldist._math.kernels import Kernel, inverse_root, squared_distances

_FEWEST_IN_SINGLE = 500
_MOST_IN_DOUBLE = 3000


@dataclass(frozen=True)
class Expansion:
    """f(x) = intercept + Σ coef_i·k(x, centre_i). ``centres`` are positions among the rows.

    ``held_out`` has, for each row that was asked for, what a fit without its unit predicts.
    """

    centres: Array
    coef: Array
    intercept: Array
    held_out: Array


@dataclass(frozen=True, eq=False)
class ExactRidge:
    """Minimises Σ weight·‖y − f(x)‖² + ridge·‖f‖² by one n × n Cholesky factorisation.

    ``tested`` lists the rows to predict, each without the rows that share its code in ``units``.
    """

    X: Matrix
    Y: Array
    weight: Array
    units: Array
    tested: Array
    device: str = "cpu"

    @cached_property
    def _distances(self) -> Tensor:
        X = self.X.astype(np.float64 if len(self.Y) <= _MOST_IN_DOUBLE else np.float32, copy=False)
        X = to_device(X, self.device) if isinstance(X, np.ndarray) else X
        distances = to_device(squared_distances(X, X), self.device)
        distances.reshape(-1)[:: len(distances) + 1] = 0
        return distances

    @cached_property
    def _single_distances(self) -> Tensor:
        xp = namespace(self._distances)
        return xp.astype(self._distances, xp.float32, copy=False)

    def _root(self, kernel: Kernel, ridge: float) -> Tensor:
        """Return L⁻¹ for L·Lᵀ = K + ridge/weight, in single precision where that is safe."""
        n, diagonal = len(self.Y), ridge / self.weight
        single = n > _FEWEST_IN_SINGLE and diagonal.min() > 1e-6 * n
        distances = self._single_distances if single else self._distances
        least = 4 * n * float(namespace(distances).finfo(distances.dtype).eps)
        while least < n:
            system = kernel.of(distances)
            system.reshape(-1)[:: n + 1] += like(np.maximum(diagonal, least), system)
            if (root := _inverse_cholesky(system)) is not None:
                return root
            least *= 30  # rounding has left the kernel indefinite
        raise np.linalg.LinAlgError("The kernel matrix is not finite.")

    def solve(self, kernel: Kernel, ridge: float) -> Expansion:
        root = self._root(kernel, ridge)
        xp, n = namespace(root), len(root)
        # With A⁻¹ = rootᵀ·root and u = A⁻¹·1, the free intercept gives P = A⁻¹ − uuᵀ/Σu.
        # Then coef = P·Y, and a unit's held-out residuals are its block of P into its coef.
        right = like(np.column_stack([self.Y, np.ones(n)]), root)
        solved = to_numpy(root.T @ (root @ right)).astype(np.float64)
        pull = solved[:, -1] / np.sqrt(solved[:, -1].sum())
        intercept = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
        coef = solved[:, :-1] - np.outer(solved[:, -1], intercept)

        residuals = np.zeros_like(coef)
        for members in self._tested_units:
            for part in row_blocks(len(members), members.shape[1] * n, 1 << 19):
                rows = members[part]
                columns = root.T[to_device(rows, self.device)]
                if rows.shape[1] == 1:
                    diagonal = to_numpy(xp.vecdot(columns, columns)) - pull[rows] ** 2
                    residuals[rows] = coef[rows] / diagonal[:, :, None]
                else:
                    blocks = to_numpy(columns @ columns.mT) - pull[rows, None] * pull[rows][:, None]
                    residuals[rows] = np.linalg.solve(blocks, coef[rows])
        return Expansion(np.arange(n), coef, intercept, (self.Y - residuals)[self.tested])

    @cached_property
    def _tested_units(self) -> list[Array]:
        """The rows of the tested units, as one units × size array for each size."""
        rows = np.flatnonzero(np.isin(self.units, self.units[self.tested]))
        rows = rows[np.argsort(self.units[rows], kind="stable")]
        sizes = np.bincount(self.units)[self.units[rows]]
        return [rows[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _inverse_cholesky(matrix: Tensor) -> Tensor | None:
    """Return L⁻¹, with L·Lᵀ = matrix, overwriting the matrix where the library can."""
    if isinstance(matrix, np.ndarray):
        factorise, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))  # type: ignore[misc]
        lower, failed = factorise(matrix.T, lower=True, overwrite_a=True)
        return None if failed else invert(lower, lower=True, overwrite_c=True)[0]
    import torch

    lower, failed = torch.linalg.cholesky_ex(matrix)
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    return None if failed else torch.linalg.solve_triangular(lower, identity, upper=False)


@dataclass(frozen=True, eq=False)
class LowRankRidge:
    """The same objective over functions of a few ``landmarks``, in memory that is free of n.

    The rows of each fold from 0 up in ``folds`` are predicted from all the others, by taking the
    fold's part out of the normal equations.
    """

    X: Matrix
    Y: Array
    weight: Array
    folds: Array
    landmarks: Array
    kernel: Kernel
    device: str = "cpu"

    def solve(self, ridge: float) -> Expansion:
        sums, projection = self._sums
        rank = projection.shape[1]
        penalty = np.diag(np.r_[np.full(rank, ridge), 0])

        def fitted(moments: Array) -> tuple[Array, Array]:
            weights = np.linalg.solve(moments[:, : rank + 1] + penalty, moments[:, rank + 1 :])
            return projection @ weights[:-1], weights[-1]

        total: Tensor = sum(sums.values())
        tested = np.flatnonzero(self.folds >= 0)
        held_out = np.empty((len(tested), self.Y.shape[1]))
        for fold in np.unique(self.folds[tested]):
            coef, intercept = fitted(total - sums[fold])
            places = np.flatnonzero(self.folds[tested] == fold)
            for part in row_blocks(len(places), len(coef), 1 << 21):
                block = self._kernel_rows(tested[places[part]])
                held_out[places[part]] = to_numpy(block @ like(coef, block)) + intercept
        return Expansion(self.landmarks, *fitted(total), held_out)

    @cached_property
    def _sums(self) -> tuple[dict[int, Array], Array]:
        """For each fold, [Φ 1]ᵀ·diag(weight)·[Φ 1 Y]; and the map from the kernel to Φ."""
        projection = to_numpy(inverse_root(self._kernel_rows(self.landmarks)))
        r, sums = len(self.landmarks), {}
        for fold in np.unique(self.folds):
            members = np.flatnonzero(self.folds == fold)
            gram: Tensor = 0
            for part in row_blocks(len(members), r, 1 << (21 if self.device == "cpu" else 26)):
                rows = members[part]
                block = self._kernel_rows(rows)
                others = like(np.column_stack([np.ones(len(rows)), self.Y[rows]]), block)
                block = namespace(block).concat([block, others], axis=1)
                block *= like(np.sqrt(self.weight[rows, None]), block)
                gram = gram + block.T @ block
            gram = to_numpy(gram)[: r + 1]
            gram = np.vstack([projection.T @ gram[:r], gram[r:]])
            sums[fold] = np.hstack([gram[:, :r] @ projection, gram[:, r:]])
        return sums, projection

    def _kernel_rows(self, rows: Array) -> Tensor:
        """Normal equations square the condition number, so they need double precision."""
        X, centres = self.X[rows].astype(np.float64), self._centres
        X = to_device(X, self.device) if isinstance(X, np.ndarray) else X
        return self.kernel.of(to_device(squared_distances(X, centres), self.device))

    @cached_property
    def _centres(self) -> Tensor:
        centres = self.X[self.landmarks].astype(np.float64)
        return to_device(centres, self.device) if isinstance(centres, np.ndarray) else centres
