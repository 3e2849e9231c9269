import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from labeldist._math import kernels


def rows(n, q, seed=0, filled=1.0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, q)) * (rng.random((n, q)) < filled)


@pytest.mark.parametrize("first", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("second", [np.asarray, sparse.csr_array])
def test_rbf_matches_scipy_distances_dense_or_sparse(first, second):
    filled = np.r_[np.full(10, 0.9), np.full(40, 0.01)]
    A, B = rows(300, 50, 0, filled), rows(200, 50, 1, filled)
    expected = np.exp(-0.1 * cdist(A, B, "sqeuclidean"))
    assert_allclose(kernels.rbf(first(A), second(B), 0.1), expected, atol=1e-12)


def test_mean_distance_is_the_mean_over_pairs_and_one_for_equal_rows():
    X, rng = rows(40, 3), np.random.default_rng(0)
    assert kernels.mean_distance(X, rng) == pytest.approx(pdist(X).mean())
    assert kernels.mean_distance(np.zeros((5, 2)), rng) == 1


def test_nystroem_is_exact_with_every_row_and_close_with_a_third():
    X, rng = rows(150, 3), np.random.default_rng(0)
    X[1] = X[0]
    exact = np.exp(-0.2 * cdist(X, X, "sqeuclidean"))
    for n_landmarks, error in [(150, 1e-9), (50, 2e-3)]:
        features = kernels.Nystroem.fit(X, n_landmarks, rng, 0.2).transform(X)
        assert np.abs(features @ features.T - exact).mean() < error


def test_nystroem_gives_the_same_product_on_tensors():
    torch = pytest.importorskip("torch")
    X = rows(60, 4)
    low_rank = kernels.Nystroem.fit(X, 20, np.random.default_rng(0))
    weights = rows(low_rank.projection.shape[1], 3)
    expected = low_rank.transform(X) @ weights
    assert_allclose(low_rank.product(torch.from_numpy(X), weights), expected, atol=1e-9)
