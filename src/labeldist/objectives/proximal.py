"""Proximal steps: each returns the Z that minimises ½‖Z − points‖² + a penalty with corners."""

from dataclasses import dataclass

import numpy as np

from labeldist._base.types import Array
from labeldist._math.label_matrices import gram
from labeldist._math.simplex import project


def shrink_singular_values(points: Array, amount: float, weight: Array | None = None) -> Array:
    """The step of amount·‖Z‖_*, through the m × m Gram matrix. Rows count ``weight`` times."""
    squares, axes = np.linalg.eigh(points.T @ points if weight is None else gram(points, weight))
    return points @ (axes * _kept(np.sqrt(np.maximum(squares, 0)), amount) @ axes.T)


def shrink_columns(points: Array, amount: float, weight: Array) -> Array:
    """The step of amount·Σ_j ‖Z[:, j]‖. Rows count ``weight`` times."""
    return points * _kept(np.sqrt(weight @ (points * points)), amount)


def _kept(sizes: Array, amount: float) -> Array:
    return np.maximum(sizes - amount, 0) / np.maximum(sizes, 1e-300)


def project_above(points: Array, least: Array) -> Array:
    """Return the nearest distributions whose shares are at least ``least``."""
    free = 1 - least.sum()
    return least + free * project((points - least) / free)


def project_weighted(points: Array, stiffness: Array) -> Array:
    """Return the distributions z that minimise Σ_j stiffness_j·(z_j − points_j)², row by row."""
    give = 1 / stiffness
    active = np.ones(points.shape, dtype=bool)
    while True:  # each pass drops a label from some row for good
        excess = (points * active).sum(axis=1) - 1
        moved = points - give * (excess / (give * active).sum(axis=1))[:, None]
        if not (active & (moved < 0)).any():
            return moved * active
        active &= moved >= 0


@dataclass(frozen=True)
class SpecificOrShared:
    """The least specific·‖A‖₁ + shared·Σ_rows ‖B_row‖ over the splits W = A + B."""

    specific: float
    shared: float

    def step(self, points: Array, size: float) -> Array:
        """Take off the nearest point of the dual ball, which is a box cut by a sphere."""
        side, radius = size * self.specific, size * self.shared
        dual = np.clip(points, -side, side)
        outside = np.flatnonzero(np.linalg.norm(dual, axis=1) > radius)
        if outside.size:
            rows = points[outside]
            scale = radius / np.linalg.norm(rows, axis=1, keepdims=True)
            for _ in range(points.shape[1]):  # each pass pins one more cell to the box, or none
                pinned = scale * abs(rows) > side
                free = np.maximum((rows * rows * ~pinned).sum(axis=1, keepdims=True), 1e-300)
                left = np.maximum(radius**2 - side**2 * pinned.sum(axis=1, keepdims=True), 0)
                scale = np.maximum(scale, np.sqrt(left / free))
            dual[outside] = np.clip(scale * rows, -side, side)
        return points - dual
