import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import labeldist as ld
from labeldist.models.ordered import label_values

SHARES = [[0.5, 0.25, 0.25], [0, 0, 1]]


def test_expected_value_and_quantiles_by_hand():
    assert_allclose(ld.expected_value(SHARES), [1.75, 3])
    assert_array_equal(ld.quantiles(SHARES, [0, 0.5, 0.51, 1]), [[1, 1, 2, 3], [3, 3, 3, 3]])


def test_a_frame_gives_its_own_scale_even_if_that_falls():
    frame = pd.DataFrame(SHARES, columns=["age 40", "age 20", "age 10"])
    assert_allclose(ld.expected_value(frame), [27.5, 10])
    assert_array_equal(ld.quantiles(frame, [0.25, 0.6]), [[10, 40], [10, 10]])


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["-1", "0", "0.5"], [-1, 0, 0.5]),
        (["soft_-2", "soft_0", "soft_2"], [-2, 0, 2]),
        (["age-10", "age-20"], [10, 20]),
        (["q7_0", "q7_5"], [0, 5]),
        (["1 star", "2 stars", "5 stars"], [1, 2, 5]),
        (["low", "middle", "high"], [1, 2, 3]),
        (["18-24", "25-34"], [1, 2]),
    ],
)
def test_numbers_are_read_from_names(labels, values):
    assert_array_equal(label_values(labels), values)


def test_numbered_columns_out_of_order_are_refused():
    with pytest.raises(ld.InputError, match="1, 10, 2"):
        ld.AutoLDL(ordered=True).fit([[0], [1]], pd.DataFrame(SHARES, columns=["s1", "s10", "s2"]))
