import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from labeldist._math.ranks import FEW_LABELS, count_greater, count_inversions, stable_order


@pytest.mark.parametrize("m", [1, 5, FEW_LABELS, FEW_LABELS + 1, 126, 127, 300])
@pytest.mark.parametrize(("break_ties", "method"), [(False, "min"), (True, "ordinal")])
def test_counts_are_ranks_from_the_top(m, break_ties, method):
    values = np.random.default_rng(0).integers(0, m // 2 + 2, (300, m)) / 4
    expected = rankdata(-values, method, axis=1) - 1
    assert_array_equal(count_greater(values, break_ties=break_ties), expected)


@pytest.mark.parametrize("dtype", [np.int16, float])
def test_the_quick_stable_order_is_numpys(dtype):
    values = np.random.default_rng(0).integers(0, [[5], [50], [30_000]], (3, 100)).astype(dtype)
    assert_array_equal(stable_order(values), np.argsort(values, axis=1, kind="stable"))


@pytest.mark.parametrize("m", [1, 2, 64, 65, 777])
def test_inversions_are_those_of_all_pairs(m):
    places = np.random.default_rng(0).integers(0, m + 1, (4, m))
    places[0] = np.arange(m)[::-1]
    expected = np.triu(places[:, :, None] > places[:, None, :]).sum(axis=(1, 2))
    assert_array_equal(count_inversions(places), expected)
