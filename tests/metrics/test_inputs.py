import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from labeldist import metrics
from labeldist.targets import Annotations

P = [0.5, 0.3, 0.2]


def test_counts_are_refused_unless_stated():
    with pytest.raises(ValueError, match="add up to 10"):
        metrics.kl([5, 3, 2], P)
    assert metrics.kl([5, 3, 2], P, target="counts") == pytest.approx(0)
    assert metrics.kl(sparse.csr_array([[50, 30, 20]]), [P]) == pytest.approx(0)


@pytest.mark.parametrize(
    ("y_pred", "message"),
    [
        ([P], "y_true has 3 rows and 3 labels, but y_pred has 1 and 3"),
        ([[0.5, 0.5]] * 3, "y_pred has 3 and 2"),
        ([P, P, [5, 3, 2]], "row 2 adds up to 10"),
        ([P, [np.nan, 0.5, 0.5], P], "(?i)row 1.*nan is not a finite"),
        ([P, [-0.1, 0.6, 0.5], P], "-0.1 is negative"),
        ([["a", "b", "c"]] * 3, "table of numbers"),
    ],
)
def test_bad_predictions(y_pred, message):
    with pytest.raises(ValueError, match=message):
        metrics.chebyshev(np.array([P] * 3), np.array(y_pred))


def test_nan_in_distributions_is_refused():
    with pytest.raises(ValueError, match="empty"):
        metrics.kl(np.array([[0.5, np.nan, 0.2]]), [P])


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, np.nan], [0, 0]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weight"):
        metrics.kl([P, P], [P, P], sample_weight=weights)


def test_columns_are_matched_by_name():
    true = pd.DataFrame([P], columns=["a", "b", "c"])
    assert metrics.kl(true, true[["c", "a", "b"]]) == pytest.approx(0)
    with pytest.raises(ValueError, match="y_pred has the labels 'a', 'b', 'x'"):
        metrics.kl(true, true.rename(columns={"c": "x"}))


@pytest.mark.parametrize(("target", "row"), [("ranks", [1, 2, 3]), ("binary", [1, 0, 0])])
def test_orders_are_judged_only_by_what_suits_them(target, row):
    with pytest.raises(ValueError, match="means nothing"):
        metrics.kl(row, P, target=target)
    found = metrics.evaluate(row, P, target=target, measures="all")
    assert not {"kl", "chebyshev", "cosine", "earth_movers"} & set(found)
    assert found["top_label_accuracy"] == 1


def test_rank_one_is_best_and_zero_is_last():
    assert metrics.spearman([[1, 2, 3], [1, 2, 0]], [P, P], target="ranks") == pytest.approx(1)
    assert metrics.kendall([3, 2, 1], P, target="ranks") == pytest.approx(-1)


def test_an_unranked_label_is_unknown_or_last_as_stated():
    row = [np.nan, 1, 2]
    assert metrics.kendall(row, P, target="ranks", unranked="unknown") == pytest.approx(1)
    assert metrics.kendall(row, P, target="ranks", unranked="below") == pytest.approx(-1 / 3)


def test_rows_without_votes_are_left_out():
    counts, predicted = [[0, 0], [1, 0]], [[0.9, 0.1], [0.5, 0.5]]
    assert metrics.kl(counts, predicted, target="counts") == pytest.approx(np.log(2))
    assert_allclose(
        metrics.kl(counts, predicted, target="counts", per_row=True), [np.nan, np.log(2)]
    )


def test_partly_unknown_rows_are_judged_on_what_they_state():
    assert metrics.kl([np.nan, 3, 2], P, target="scores") == pytest.approx(0)
    assert metrics.kl([np.nan, 1, 0], [0.98, 0.01, 0.01], target="scores") == pytest.approx(
        np.log(2)
    )
    lumped = metrics.kl([0.2, 0.8], [0.5, 0.5])
    assert metrics.kl([0.2, np.nan, np.nan], P, missing="rest") == pytest.approx(lumped)


def test_main_measures_do_not_depend_on_column_order():
    true, predicted = np.array([[0.5, 0.5, 0], [0.7, 0.2, 0.1]]), np.array([P, [0.4, 0.4, 0.2]])
    names = [*metrics.names("distribution", main=True), "top_label_accuracy"]
    found = metrics.evaluate(true, predicted, measures=names)
    assert found == pytest.approx(
        metrics.evaluate(true[:, ::-1], predicted[:, ::-1], measures=names)
    )
    assert found["top_label_accuracy"] == 0.75
    assert found["top_label_error"] == pytest.approx((0.5 + 0.55) / 2)


def test_default_score_follows_the_kind():
    def score(y, **reading):
        return metrics.default_score(Annotations.parse(y, **reading), np.array([P] * len(y)))

    assert score([[1, 0, 0]]) == pytest.approx(-np.log(2))
    assert score([[1, 3, 2]], target="ranks") == pytest.approx(0.5)
    assert score([[0, 1, 0]], target="binary") == pytest.approx(0.5)
    of_ranking = metrics.kl([3 / 6, 2 / 6, 1 / 6], P)
    mixed = score([[1, 0, 0], [1, 2, 3]], row_target=["counts", "ranks"])
    assert mixed == pytest.approx(-(np.log(2) + of_ranking) / 2)


def test_in_a_mix_each_measure_covers_the_rows_that_suit_it():
    found = metrics.evaluate([[5, 3, 2], [3, 2, 1]], [P, P], row_target=["counts", "ranks"])
    assert found["kl"] == pytest.approx(0)
    assert found["spearman"] == pytest.approx(0)


def test_names_and_settings():
    assert metrics.get("KL_divergence") is metrics.kl
    assert pickle.loads(pickle.dumps(metrics.get("match_m@2"))).settings == {"k": 2}
    for name, message in [
        ("chebychev", "'chebyshev'"),
        ("kl@2", "floor"),
        ("cosine@2", "no settings"),
    ]:
        with pytest.raises(ValueError, match=message):
            metrics.get(name)


@pytest.mark.parametrize("name", metrics.names())
def test_the_manual_states_each_measures_facts(name):
    measure = metrics.get(name)
    page = (Path(__file__).parents[2] / "docs" / "measures.md").read_text(encoding="utf-8")
    better = "higher" if measure.greater_is_better else "lower"
    facts = f"`{measure.name}`", measure.summary, better, " to ".join(measure.span), measure.rule
    assert " | ".join(facts) in page
