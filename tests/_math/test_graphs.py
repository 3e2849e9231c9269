import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from labeldist._math import graphs


def slow_neighbors(X, k, queries=None):
    squared = cdist(X if queries is None else queries, X, "sqeuclidean")
    if queries is None:
        np.fill_diagonal(squared, np.inf)
    index = np.argsort(squared, axis=1, kind="stable")[:, :k]
    return index, np.take_along_axis(squared, index, axis=1)


def points(kind):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(500, 12))
    return {
        "normal": normal,
        "few features": normal[:, :2],
        "ties": rng.integers(0, 2, size=(500, 9)).astype(float),
        "copies": rng.integers(0, 2, size=(500, 2)).astype(float),
        "far from the origin": normal + 1e8,
        "distant clusters": normal + 1e5 * rng.integers(0, 3, size=(500, 1)),
        "huge": normal * 1e30,
        "tiny": normal * 1e-30,
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        *("normal", "few features", "ties", "copies"),
        *("far from the origin", "distant clusters", "huge", "tiny"),
    ],
)
def test_neighbours_are_those_of_a_full_sort_with_ties_by_position(kind):
    X = points(kind)
    for queries in (None, X[::7] * 1.5):
        found = graphs.nearest_neighbors(X, 5, queries)
        index, squared = slow_neighbors(X, 5, queries)
        assert_array_equal(found.index, index)
        assert_allclose(found.squared, squared)


@pytest.mark.parametrize("n_features", [30, 900])
def test_sparse_rows_have_the_same_neighbours(n_features):
    X = (np.random.default_rng(0).random((200, n_features)) < 3 / n_features).astype(float)
    index, squared = slow_neighbors(X, 4, X[:50])
    for rows, queries in [(sparse.csr_array(X), X[:50]), (X, sparse.csr_array(X[:50]))]:
        found = graphs.nearest_neighbors(rows, 4, queries)
        assert_array_equal(found.index, index)
        assert_allclose(found.squared, squared)


def test_with_few_rows_all_others_are_neighbours():
    X = np.array([[0.0], [3.0], [1.0]])
    assert_array_equal(graphs.nearest_neighbors(X, 9).index, [[2, 1], [2, 0], [0, 1]])
    assert graphs.nearest_neighbors(X[:1], 9).index.shape == (1, 0)


def test_the_approximate_search_finds_most_neighbours(monkeypatch):
    monkeypatch.setattr(graphs, "_EXACT_ROWS", 100)
    monkeypatch.setattr(graphs, "_CELL_ROWS", 300)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5)) @ rng.normal(size=(5, 20))
    found, (index, _) = graphs.graph_neighbors(X, 5, rng), slow_neighbors(X, 5)
    assert (found.index[:, :, None] == index[:, None, :]).any(axis=2).mean() > 0.9
    assert (np.diff(np.sort(found.index), axis=1) > 0).all()


def test_the_laplacian_sums_weighted_squared_differences():
    X, F = points("normal")[:40], points("normal")[40:80, :3]
    adjacency = graphs.heat_graph(graphs.nearest_neighbors(X, 3), 2.0)
    joined = np.zeros((40, 40), dtype=bool)
    np.put_along_axis(joined, slow_neighbors(X, 3)[0], True, axis=1)
    weights = (joined | joined.T) * np.exp(-cdist(X, X, "sqeuclidean") / 8)
    assert_allclose(adjacency.toarray(), weights)
    expected = (weights * cdist(F, F, "sqeuclidean")).sum() / 2
    assert_allclose(np.trace(F.T @ graphs.laplacian(adjacency) @ F), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_point_a_quarter_along_a_line_is_rebuilt_from_its_ends(form):
    X = form(np.array([[1.0, 1.0], [0.0, 0.0], [4.0, 4.0]]))
    weights = graphs.lle_weights(X, graphs.nearest_neighbors(X, 2), ridge=1e-9)
    assert_allclose(weights.toarray()[0], [0, 0.75, 0.25], atol=1e-6)
