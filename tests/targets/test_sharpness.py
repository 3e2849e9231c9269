import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import labeldist as ld
from labeldist.targets import Annotations, to_binary, to_ranks
from labeldist.targets.sharpness import Sharpness, full_rows, reduced_like


def truth(spread, n=400, seed=0):
    return softmax(spread * np.random.default_rng(seed).normal(size=(n, 5)), axis=1)


def top_two(D):
    return np.where(to_ranks(D) <= 2, to_ranks(D), np.nan)


def three_shown(D):
    return np.where(np.roll(np.eye(5), 1, 1)[np.arange(len(D)) % 5], np.nan, to_ranks(D))


def error(D, cheap, kind, n_full, **settings):
    is_full = np.arange(len(D)) < n_full
    kinds = np.where(is_full, "distribution", kind)
    mixed = Annotations.parse(np.where(is_full[:, None], D, cheap), row_target=kinds, **settings)
    assert_allclose(mixed.shares[is_full], D[is_full])
    shown = D * (1 if mixed.hidden is None else ~mixed.hidden)
    return np.abs(mixed.shares - shown / shown.sum(axis=1, keepdims=True))[50:].mean()


@pytest.mark.parametrize(
    ("reduce", "kind", "settings"),
    [
        (to_ranks, "ranks", {}),
        (to_binary, "binary", {}),
        (top_two, "ranks", {"unranked": "below"}),
        (top_two, "ranks", {"unranked": "irrelevant"}),
        (three_shown, "ranks", {"unranked": "unknown"}),
    ],
)
def test_twenty_full_rows_correct_every_cheap_kind(reduce, kind, settings):
    D = truth(0.15)
    before, after = (error(D, reduce(D), kind, n_full, **settings) for n_full in (0, 20))
    assert after < 0.3 * before


def test_a_peaked_truth_sharpens_rankings():
    D = truth(3)
    assert error(D, to_ranks(D), "ranks", 20) < 0.5 * error(D, to_ranks(D), "ranks", 0)


@pytest.mark.parametrize("n_full", [1, 2, 5])
def test_a_few_full_rows_do_no_harm_where_rankings_were_right_already(n_full):
    ratios = []
    for seed in range(10):
        amounts = np.random.default_rng(seed).uniform(size=(200, 5))
        D = amounts / amounts.sum(axis=1, keepdims=True)
        ratios.append(error(D, to_ranks(D), "ranks", n_full) / error(D, to_ranks(D), "ranks", 0))
    assert np.mean(ratios) < 1.05


def test_the_map_recovers_a_known_power_and_bias():
    rough, bias = truth(1, 1000), np.array([0.5, 0, 0, -0.5, 0])
    D = softmax(2 * np.log(rough) + bias, axis=1)
    assert_allclose(Sharpness.fit(rough, D).apply(rough), D, atol=0.01)


def test_noise_of_few_votes_is_not_taken_for_sharpness():
    D = truth(0.5, 2000)
    counts = np.random.default_rng(0).multinomial(4, D)
    assert (counts / 4).var() > 3 * D.var()
    assert full_rows(Annotations.parse(counts, "counts"))[1].var() == pytest.approx(D.var(), 0.2)


def test_full_rows_are_reduced_as_the_annotators_would():
    D = truth(1)
    reduced = reduced_like(D[:30], Annotations.parse((to_ranks(D[30:]) <= 2) * 1, "binary"))
    assert_array_equal(reduced.values, to_ranks(D[:30]) <= 2)


@pytest.mark.parametrize("model", [ld.MaxEnt, ld.DRAM])
def test_models_gain_from_the_full_rows(model):
    X = np.random.default_rng(0).normal(size=(400, 5))
    D, kinds = softmax(0.1 * X, axis=1), np.where(np.arange(400) < 10, "distribution", "ranks")
    plain = model(target="ranks", alpha=1e-4).fit(X, to_ranks(D))
    mixed = model(alpha=1e-4).fit(X, np.r_[D[:10], to_ranks(D[10:])], row_target=kinds)
    assert ld.metrics.kl(D, mixed.predict(X)) < 0.2 * ld.metrics.kl(D, plain.predict(X))
