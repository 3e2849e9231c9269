from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from labeldist import metrics
from labeldist.targets import Annotations
from labeldist.uncertainty.worst_case import share_limits, worst_loss

nan = np.nan


@pytest.mark.parametrize(
    ("row", "reading", "low", "high"),
    [
        ([2, 1, 0, 0], {"target": "ranks"}, [0, 1 / 2, 0, 0], [1 / 2, 1, 0, 0]),
        ([1, 1, 3, 3], {"target": "ranks"}, [1 / 4, 1 / 4, 0, 0], [1 / 2, 1 / 2, 1 / 4, 1 / 4]),
        ([1, 1, 3, 3], {"target": "ranks", "ties": "unordered"}, [0] * 4, [1, 1, 1 / 3, 1 / 3]),
        ([1, nan, 2], {"target": "ranks", "unranked": "unknown"}, [0, 0, 0], [1, 1, 1 / 2]),
        ([1, nan, nan], {"target": "ranks", "unranked": "below"}, [1 / 3, 0, 0], [1, 0.5, 0.5]),
        ([1, 0, 0], {"target": "binary"}, [1, 0, 0], [1, 0, 0]),
        ([1, 1, 0], {"target": "binary"}, [0, 0, 0], [1, 1, 0]),
        ([0.4, nan, nan], {"missing": "rest"}, [0.4, 0, 0], [0.4, 0.6, 0.6]),
        ([3, 1, nan], {"target": "scores"}, [0, 0, 0], [0.75, 0.25, 1]),
    ],
)
def test_limits_by_hand(row, reading, low, high):
    assert_allclose(share_limits(Annotations.parse([row] * 3, **reading)), [[low] * 3, [high] * 3])


@pytest.mark.parametrize("ties", ["equal", "unordered"])
@pytest.mark.parametrize("ranks", [[1, 2, 3, 4], [1, 2, 2, 4], [1, 1, 1, 0], [2, nan, 1, nan]])
@pytest.mark.parametrize("name", ["kl", "chebyshev", "l1", "squared_error", "top_label_error"])
def test_worst_loss_matches_a_search_of_the_allowed_distributions(name, ranks, ties):
    grid = np.array(list(product(range(4), repeat=4)))[1:]
    for j, k in product(range(4), repeat=2):
        if ranks[j] == 0:
            grid = grid[grid[:, j] == 0]
        elif ranks[j] < ranks[k] or (ranks[j] == ranks[k] and ties == "equal"):
            grid = grid[grid[:, j] >= grid[:, k]]
    allowed, formula = grid / grid.sum(axis=1, keepdims=True), metrics.get(name).formula
    predicted = np.random.default_rng(0).dirichlet(np.ones(4), 10)
    truth = Annotations.parse([ranks] * 10, "ranks", unranked="unknown", ties=ties)
    expected = [formula(allowed, np.tile(p, (len(allowed), 1))).max() for p in predicted]
    assert_allclose(worst_loss(formula, truth, predicted), expected)
