import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from labeldist._math.nearest import Search


def points(kind):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(2300, 10))
    return {
        "normal": normal,
        "for a tree": normal[:, :2],
        "crowds of copies": np.sign(normal[:, :2]),
        "ties": np.round(normal),
        "closer than single precision": np.round(normal[:, :3]) + 1e-7 * normal[:, 3:6],
        "periodic": (np.arange(2300) % 257)[:, None] + 0.01 * normal,
        "one wild row": np.where(np.arange(2300)[:, None] == 5, 1e25, normal),
    }[kind]


@pytest.mark.parametrize("k", [1, 40])
@pytest.mark.parametrize(
    "kind",
    [
        *("normal", "for a tree", "crowds of copies", "ties"),
        *("closer than single precision", "periodic", "one wild row"),
    ],
)
def test_positions_are_those_of_a_full_stable_sort(kind, k):
    X, queries = np.split(points(kind), [2000])
    squared = cdist(queries, X, "sqeuclidean")
    expected = np.argsort(squared, axis=1, kind="stable")[:, :k]
    search = Search(X)
    assert_array_equal(search.positions(queries, k), expected)
    assert_array_equal(search.positions(queries[:1], k), expected[:1])
    assert_allclose(search.nearest(queries, k).squared, np.sort(squared)[:, :k])


def test_an_empty_sparse_query_takes_the_first_of_many_equal_rows():
    found = Search(sparse.eye_array(1000, format="csr")).nearest(sparse.csr_array((1, 1000)), 3)
    assert_array_equal(found.index, [[0, 1, 2]])
    assert_array_equal(found.squared, [[1, 1, 1]])


def test_a_pickle_holds_the_rows_once():
    X = points("normal")
    search = Search(X)
    found, saved = search.positions(X[:3], 2), pickle.dumps(search)
    assert len(saved) < 1.1 * X.nbytes
    assert_array_equal(pickle.loads(saved).positions(X[:3], 2), found)


def test_sparse_ties_go_to_the_lower_position_whatever_else_is_asked():
    rng = np.random.default_rng(0)
    words = (rng.random((900, 80)) < np.linspace(0.01, 0.3, 80)) * 1.0
    X, queries = np.split(words, [700])
    expected = np.argsort(cdist(queries, X, "sqeuclidean"), axis=1, kind="stable")[:, :10]
    search, queries = Search(sparse.csr_array(X * 0.37)), sparse.csr_array(queries * 0.37)
    assert_array_equal(search.positions(queries, 10), expected)
    assert_array_equal(search.positions(queries[:1], 10), expected[:1])


def test_a_large_offset_in_one_sparse_column_does_not_blur_the_others():
    X = (np.random.default_rng(0).random((300, 80)) < 0.1) * 1.0
    X[:, 0] = 1e6
    expected = np.argsort(cdist(X[:20], X, "sqeuclidean"), axis=1, kind="stable")[:, :10]
    assert_array_equal(Search(sparse.csr_array(X)).positions(X[:20], 10), expected)
