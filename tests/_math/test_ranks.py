import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from labeldist._math.ranks import FEW_LABELS, count_greater


@pytest.mark.parametrize("m", [1, 5, FEW_LABELS, FEW_LABELS + 1, 126, 127, 300])
@pytest.mark.parametrize(("break_ties", "method"), [(False, "min"), (True, "ordinal")])
def test_counts_are_ranks_from_the_top(m, break_ties, method):
    values = np.random.default_rng(0).integers(0, m // 2 + 2, (300, m)) / 4
    expected = rankdata(-values, method, axis=1) - 1
    assert_array_equal(count_greater(values, break_ties=break_ties), expected)
