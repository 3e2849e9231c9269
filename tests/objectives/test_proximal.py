import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from labeldist.objectives import proximal

POINTS = np.random.default_rng(0).normal(size=(6, 4))


def test_singular_values_shrink_as_in_the_svd_of_the_repeated_rows():
    counts = np.array([1, 2, 1, 3, 1, 1])
    left, sizes, right = np.linalg.svd(POINTS.repeat(counts, axis=0), full_matrices=False)
    shrunk = proximal.shrink_singular_values(POINTS, 2.0, counts)
    assert_allclose(shrunk.repeat(counts, axis=0), left * np.maximum(sizes - 2, 0) @ right)


def test_columns_shrink_by_length():
    shrunk = proximal.shrink_columns(np.array([[3.0, 0.1], [4, 0.2]]), 1.0, np.ones(2))
    assert_allclose(shrunk, [[2.4, 0], [3.2, 0]])


def test_projection_above_a_floor_moves_only_what_is_below_it():
    points = np.array([[0.5, 0.3, 0.2], [0.7, 0.4, -0.1]])
    assert_allclose(proximal.project_above(points, np.full(3, 0.1)), [points[0], [0.6, 0.3, 0.1]])


def test_weighted_projection_agrees_with_a_general_solver():
    stiffness = np.random.default_rng(1).uniform(0.5, 3, POINTS.shape)
    projected = proximal.project_weighted(POINTS, stiffness)
    for point, scale, found in zip(POINTS, stiffness, projected, strict=True):
        best = minimize(
            lambda z, point=point, scale=scale: scale @ (z - point) ** 2,
            np.full(4, 0.25),
            bounds=[(0, 1)] * 4,
            constraints={"type": "eq", "fun": lambda z: z.sum() - 1},
            tol=1e-12,
        )
        assert_allclose(found, best.x, atol=1e-5)


@pytest.mark.parametrize(("specific", "shared"), [(0.3, 5), (5, 0.7), (0.5, 0.8), (0, 1), (1, 0)])
def test_specific_or_shared_step_agrees_with_alternating_over_the_split(specific, shared):
    B = np.zeros_like(POINTS)
    for _ in range(2000):
        A = np.sign(POINTS - B) * np.maximum(abs(POINTS - B) - specific, 0)
        lengths = np.linalg.norm(POINTS - A, axis=1, keepdims=True)
        B = (POINTS - A) * np.maximum(lengths - shared, 0) / np.maximum(lengths, 1e-300)
    assert_allclose(proximal.SpecificOrShared(specific, shared).step(POINTS, 1.0), A + B, atol=1e-6)
