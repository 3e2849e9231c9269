import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from labeldist._math.trees import Trees
from labeldist.solvers.boosting import BinnedRows, Booster


def rows(n, seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, 6)) * (rng.random((n, 6)) < 0.6)).astype(np.float32)
    amounts = np.exp(X[:, :3] + (X[:, 3:] == 0))
    return X, (amounts / amounts.sum(axis=1, keepdims=True)).astype(np.float64)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_walk_matches_a_scikit_learn_forest(container):
    forest = ExtraTreesRegressor(4, random_state=0).fit(*rows(300, 0))
    singles = [
        Trees.single(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, :, 0])
        for t in (tree.tree_ for tree in forest.estimators_)
    ]
    X = rows(200, 1)[0]
    assert_allclose(Trees.join(singles, 1 / 4).predict(container(X)), forest.predict(X), atol=1e-6)


@pytest.mark.parametrize("strategy", ["multi_output_tree", "one_output_per_tree"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_walk_matches_the_scores_that_xgboost_reached(container, strategy):
    X, D = rows(300, 0)
    settings = {"multi_strategy": strategy, "max_depth": 4}
    booster = Booster(BinnedRows(container(X), (D,), 32), np.zeros(3), settings)
    for _ in range(8):
        booster.step(np.arange(300) % 5 > 0)
    trees = booster.trees(8)
    assert trees.zero_flips.any() == (container is sparse.csr_array)
    assert_allclose(trees.predict(X), booster.scores, atol=1e-5)


def test_a_tree_with_a_loop_is_refused():
    with pytest.raises(ValueError, match="leads back"):
        Trees(np.array([0]), np.array([1, 0, 2]), *np.zeros((3, 3), dtype=int), np.ones((1, 2)))
