import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial import distance
from sklearn import metrics as sk

from labeldist import metrics

D, P = [0.5, 0.3, 0.2], [0.2, 0.5, 0.3]
BY_HAND = {
    "chebyshev": 0.3,
    "clark": 0.534952,
    "canberra": 0.878571,
    "kl": 0.223805,
    "cosine": 0.815789,
    "intersection": 0.7,
    "l1": 0.6,
    "sorensen": 0.3,
    "squared_error": 0.14,
    "euclidean": 0.14**0.5,
    "squared_chi2": 0.09 / 0.7 + 0.04 / 0.8 + 0.01 / 0.5,
    "wave_hedges": 0.3 / 0.5 + 0.2 / 0.5 + 0.1 / 0.3,
    "fidelity": 0.1**0.5 + 0.15**0.5 + 0.06**0.5,
    "earth_movers": 0.4,
    "mean_absolute_error": 0.4,
    "mean_squared_error": 0.16,
    "divisiveness_error": 0,
    "spearman": -0.5,
    "kendall": -1 / 3,
    "dpa": (0.5 * 1 + 0.3 * 3 + 0.2 * 2) / 3,
    "sort_loss": 0.4 / (1 + 1 / np.log2(3)),
    "top_label_error": 0.7,
    "top_label_accuracy": 0,
    "error_probability": 0.7,
    "zero_one_loss": 1,
    "match_m@2": 1 / 2,
    "match_m@4": 1,
    "top_k_precision@4": 3 / 4,
    "top_k_recall@2": 1 / 3,
    "top_k_f1@2": 2 / 5,
    "hamming": 2 / 3,
}


def tied_rows(n, m, seed):
    counts = np.random.default_rng(seed).integers(0, 5, (n, m)) + np.eye(m)[0] * 5
    return np.random.default_rng(seed).permuted(counts / counts.sum(1, keepdims=True), axis=1)


@pytest.mark.parametrize(("name", "value"), BY_HAND.items())
def test_one_row_by_hand(name, value):
    assert metrics.get(name)(D, P) == pytest.approx(value, abs=1e-6)


def test_jensen_shannon_in_nats():
    assert metrics.jensen_shannon([0.3, 0.3, 0.4], [0.5, 0.5, 0]) == pytest.approx(0.1639, abs=5e-5)
    true, predicted = tied_rows(30, 5, 0), tied_rows(30, 5, 1)
    expected = distance.jensenshannon(true, predicted, axis=1) ** 2
    assert_allclose(metrics.jensen_shannon(true, predicted, per_row=True), expected)


def test_earth_movers_counts_steps_and_takes_positions():
    moved = metrics.earth_movers([[1, 0, 0]] * 2, [[0, 1, 0], [0, 0, 1]], per_row=True)
    assert_allclose(moved, [1, 2])
    at = [10, 0, 3]
    expected = stats.wasserstein_distance(at, at, D, P)
    assert metrics.earth_movers.using(positions=at)(D, P) == pytest.approx(expected)


def test_divisiveness_with_stated_camps():
    measure = metrics.divisiveness_error.using(positive=[1, 0, 0], negative=[0, 1, 1])
    assert measure(D, P) == pytest.approx(0.5 - 0.2)


def test_rules_for_zeros():
    true, predicted = [0.5, 0.5, 0, 0], [0.5, 0.4, 0.1, 0]
    assert metrics.canberra(true, predicted) == pytest.approx(1 / 9 + 1)
    assert metrics.clark(true, predicted) == pytest.approx(np.hypot(1 / 9, 1))
    assert metrics.kl(true, predicted) == pytest.approx(0.5 * np.log(1.25))
    assert metrics.kl([1, 0], [0, 1]) == pytest.approx(52 * np.log(2))
    assert metrics.kl.using(floor=0)([1, 0], [0, 1]) == np.inf
    assert metrics.kl.using(floor=0)([1, 0], [1, 0]) == 0


@pytest.mark.parametrize("m", [2, 7, 64, 65, 1001])
def test_rank_correlations_match_scipy_with_ties(m):
    true, predicted = tied_rows(12, m, 0), tied_rows(12, m, 1)
    for measure, oracle in [
        (metrics.spearman, stats.spearmanr),
        (metrics.kendall, stats.kendalltau),
    ]:
        expected = [oracle(*pair).statistic for pair in zip(true, predicted, strict=True)]
        assert_allclose(measure(true, predicted, per_row=True), expected, atol=1e-12)


@pytest.mark.parametrize("m", [6, 70, 1001])
def test_unknown_labels_are_left_out_of_rank_correlations(m):
    true, predicted = (
        tied_rows(8, m, 0) + 0.01 * np.arange(m),
        tied_rows(8, m, 1) + 1e-3 * np.arange(m),
    )
    predicted /= predicted.sum(axis=1, keepdims=True)
    true[:, ::3] = np.nan
    known = ~np.isnan(true[0])
    for measure, oracle in [
        (metrics.spearman, stats.spearmanr),
        (metrics.kendall, stats.kendalltau),
    ]:
        expected = [
            oracle(t[known], p[known]).statistic for t, p in zip(true, predicted, strict=True)
        ]
        assert_allclose(
            measure(true, predicted, target="scores", per_row=True), expected, atol=1e-9
        )


@pytest.mark.parametrize("measure", [metrics.spearman, metrics.kendall])
def test_a_uniform_row_has_no_correlation(measure):
    assert measure([0.25] * 4, [0.1, 0.2, 0.3, 0.4]) == 0
    assert measure([0.1, 0.2, 0.3, 0.4], [0.25] * 4) == 0


def test_correlations_down_columns_take_signed_degrees():
    true, predicted = np.random.default_rng(0).uniform(-1, 1, (2, 90, 3))
    columns = list(zip(true.T, predicted.T, strict=True))
    rho = np.mean([stats.spearmanr(*pair).statistic for pair in columns])
    tau = np.mean([stats.kendalltau(*pair).statistic for pair in columns])
    assert metrics.spearman_by_label(true, predicted) == pytest.approx(rho)
    assert metrics.kendall_by_label(true, predicted) == pytest.approx(tau)


def test_auc_matches_scikit_learn_and_skips_rows_with_one_class():
    labels = np.array([[1, 0, 0, 1, 0], [0, 1, 1, 1, 0], [1] * 5, [0] * 5])
    predicted = tied_rows(4, 5, 3)
    expected = [sk.roc_auc_score(labels[row], predicted[row]) for row in (0, 1)]
    assert_allclose(metrics.auc(labels, predicted, per_row=True), [*expected, np.nan, np.nan])
    assert metrics.auc(labels, predicted) == pytest.approx(np.mean(expected))


def test_measures_of_top_classes_match_scikit_learn():
    rng = np.random.default_rng(0)
    true, predicted = rng.dirichlet([2, 1, 1, 0.5], (2, 60))
    weight = rng.random(60)
    actual, called = true.argmax(1), predicted.argmax(1)
    macro = {"average": "macro", "sample_weight": weight, "zero_division": 0}
    recall = sk.recall_score(actual, called, **macro)
    others = [sk.recall_score(actual != j, called != j, sample_weight=weight) for j in range(4)]
    flat = np.eye(4)[actual].ravel(), np.eye(4)[called].ravel()
    expected = {
        "accuracy": sk.accuracy_score(actual, called, sample_weight=weight),
        "precision": sk.precision_score(actual, called, **macro),
        "sensitivity": recall,
        "specificity": np.mean(others),
        "youden_index": recall + np.mean(others) - 1,
        "max_roc_auc": sk.roc_auc_score(*flat, sample_weight=weight.repeat(4)),
    }
    found = metrics.evaluate(true, predicted, measures=list(expected), sample_weight=weight)
    assert found == pytest.approx(expected)


def test_sets():
    true, predicted = [[1, 1, 0], [0, 0, 0], [1, 1, 1]], [[1, 0, 1], [0, 0, 0], [1, 1, 1]]
    for target in (None, "binary"):
        each = {"target": target, "per_row": True}
        assert_allclose(metrics.hamming(true, predicted, **each), [2 / 3, 0, 0])
        assert_allclose(metrics.jaccard(true, predicted, **each), [1 / 3, 0, 1])
        assert_allclose(metrics.subset_accuracy(true, predicted, **each), [0, 1, 1])
    assert metrics.hamming([1, np.nan, 0], [0.45, 0.1, 0.45], target="binary") == 0.5


def test_signed_degrees_are_relevant_above_zero():
    assert metrics.hamming([0.9, 0.01, -0.1], [1, 1, 0]) == 0


def test_top_sets_take_the_first_of_tied_labels():
    true, predicted = tied_rows(50, 6, 0), tied_rows(50, 6, 1)
    tops = np.argsort(-np.array([true, predicted]), kind="stable")[:, :, :2]
    expected = [len(set(left) & set(right)) / 2 for left, right in zip(*tops, strict=True)]
    assert_allclose(metrics.get("match_m@2")(true, predicted, per_row=True), expected)
    assert_allclose(
        metrics.zero_one_loss(true, predicted, per_row=True), tops[0, :, 0] != tops[1, :, 0]
    )


def test_ood_error():
    true = [[-1, -0.5], [-1, -0.5], [0.2, 0.5], [0.2, 0.5]]
    predicted = [[-0.1, -0.9], [0.1, -0.9], [-0.3, -0.2], [0.9, 0.1]]
    assert_allclose(metrics.ood_error(true, predicted, per_row=True), [0, 1, 0, 1])


def test_mu_and_nu3_against_the_uniform_prediction():
    true = [[1, 0], [0, 1]]
    assert metrics.mu(true, [[0.8, 0.2], [0.9, 0.1]]) == pytest.approx(0.5 - np.log2(1.25) / 2)
    assert metrics.nu3(true, [[0.5, 0.5]] * 2) == pytest.approx(0)
    with pytest.raises(ValueError, match="every true row is uniform"):
        metrics.mu([[0.5, 0.5]], [[0.4, 0.6]])


def test_nu_compares_with_draws_from_the_most_likely_dirichlets():
    rng = np.random.default_rng(0)
    true, predicted = rng.dirichlet([20, 30, 10], 300), rng.dirichlet([60, 40, 50], 300)

    def draws(rows):
        fit = optimize.minimize(
            lambda a: -stats.dirichlet.logpdf(rows.T, np.exp(a)).mean(), [3] * 3
        )
        return rng.dirichlet(np.exp(fit.x), 40_000)

    js = metrics.jensen_shannon(true, predicted)
    for measure, other in [(metrics.nu1, predicted), (metrics.nu2, true)]:
        chance = metrics.jensen_shannon(draws(true), draws(other))
        assert js / (1 - measure(true, predicted)) == pytest.approx(chance, rel=0.03)


@pytest.mark.parametrize("name", metrics.names("distribution"))
def test_every_measure_keeps_its_range_and_direction(name):
    measure = metrics.get(name)
    true, other = np.random.default_rng(1).dirichlet(np.full(6, 0.5), (2, 200))
    low, high = measure.range(6)
    perfect, poor = measure(true, true), measure(true, other)
    assert (perfect > poor) == measure.greater_is_better
    corners = measure(np.eye(6), np.eye(6)[::-1])
    assert all(low - 1e-12 <= value <= high + 1e-12 for value in (perfect, poor, corners))


@pytest.mark.parametrize(
    "name", [name for name in metrics.names("counts") if "by_label" not in name]
)
def test_weight_two_is_the_row_twice(name):
    true, predicted = np.random.default_rng(2).dirichlet(np.ones(4), (2, 9))
    twice = [0, *range(8)]
    weighted = metrics.get(name)(true, predicted, sample_weight=[2, *[1] * 7, 0])
    assert weighted == pytest.approx(metrics.get(name)(true[twice], predicted[twice]))
