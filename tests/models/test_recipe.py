from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

import labeldist as ld
from labeldist.published import get
from labeldist.recipes import Parts, Recipe, SoftmaxLoss, Term


def generate(n_rows, n_features=4, noise=0.1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, softmax(X[:, :3] + rng.normal(0, noise, (n_rows, 3)), axis=1)


@pytest.mark.parametrize("name", ["SA-BFGS", "AA-BP", "BD-LDL", "LDL-HVLC", "LDL-SCL"])
def test_the_units_of_the_features_do_not_matter(name):
    X, D = generate(50)
    other = X * [1e-4, 1, 1e5, 3] + [0, 5e4, -7, 0]
    first, second = (get(name, max_iter=60).fit(x, D).predict(x) for x in (X, other))
    assert_allclose(first, second, atol=1e-6)


def test_layers_are_in_the_units_of_the_features():
    X, D = generate(50)
    model = get("AA-BP", max_iter=30).fit(10 * X + 3, D)
    (W1, b1), (W2, b2) = model.layers_
    assert_allclose(model.predict(X), softmax(expit(X @ W1 + b1) @ W2 + b2, axis=1))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("name", ["SA-IIS", "AA-BP", "LDLSF", "TLRLDL", "LDL-HVLC", "LDL-SCL"])
def test_mostly_empty_features_give_one_result_however_they_are_stored(name):
    X = sparse.random_array((300, 250), density=0.02, rng=0, format="csr")
    D = softmax(X @ np.random.default_rng(0).normal(0, 2, (250, 3)), axis=1)
    budget = {} if name in ("LDLSF", "LDL-HVLC") else {"max_iter": 50}
    first, second = (get(name, **budget).fit(x, D).predict(x) for x in (X, X.toarray()))
    assert_allclose(first, second, atol=1e-6)
    assert np.corrcoef(first[:, 0], D[:, 0])[0, 1] > 0.7


def test_auto_takes_a_strong_ridge_for_noise_and_a_weak_one_for_signal():
    X, D = generate(60, 20, noise=0.01)
    assert get("SA-BFGS", ridge="auto").fit(X, D).ridge_ <= 0.01
    assert get("SA-BFGS", ridge="auto").fit(X[::-1], D).ridge_ >= 10


def test_a_tuned_model_is_the_model_with_the_chosen_values(tmp_path):
    X, D = generate(60)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=["x", "y"] * 30)
    model = get("LDL-LDM", cv=2).fit(frame, D)
    assert model.ridge == "auto"
    ld.save(model, tmp_path / "model.ldist")
    expected = get("LDL-LDM", **model.tuned_).fit(frame, D).predict(frame)
    assert_allclose(ld.load(tmp_path / "model.ldist").predict(frame), expected)


def test_a_wide_layer_does_not_saturate_the_softmax():
    X, D = generate(60)
    model = get("AA-BP", hidden=512, learning_rate=0.05, max_iter=100).fit(X, D)
    assert model.score(X, D) > -0.02


@pytest.mark.parametrize("name", ["AA-BP", "QFD2", "CAD", "LALOT"])
def test_default_ridges_suit_many_labels(name):
    data = ld.datasets.generate(150, 4, 40, target="distribution", shape="ordered")
    model = get(name, max_iter=200).fit(data.X, data.y)
    mean = np.tile(model.mean_, (150, 1))
    assert -model.score(data.X, data.y) < 0.8 * ld.metrics.kl(data.y, mean)


def test_batches_reach_the_fit_of_all_rows_at_once():
    X, D = generate(300)
    whole = get("QFD2", ridge=0.1).fit(X, D).predict(X)
    batched = (
        get("QFD2", ridge=0.1, solver="adam", batch_size=50, learning_rate=0.1).fit(X, D).predict(X)
    )
    assert_allclose(batched, whole, atol=0.01)


@pytest.mark.parametrize(
    "name", ["AA-BP", "BCPNN", "Duo-LDL", "δ-LDL", "LDL-DVS", "S-LRR", "S-SCL", "S-CJS", "S-QFD2",
             "CAD", "Unimodal", "Concentrated"]
)  # fmt: skip
def test_tensors_give_the_same_fit_as_arrays(name, as_on_a_gpu):
    X, D = generate(40)
    settings = {"max_iter": 10, "batch_size": 25, "solver": "rprop" if "PNN" in name else "adam"}
    fits = [
        get(name, device=device, ridge=0.1, **settings).fit(X, D) for device in ("cpu", "torch")
    ]
    assert_allclose(fits[0].predict(X), fits[1].predict(X), atol=1e-7)


def test_gradient_error_catches_a_wrong_gradient():
    @dataclass(frozen=True)
    class Wrong(Term):
        def value_and_gradient(self, shares, truth):
            return (shares**2).sum(axis=1), shares

    class WrongRecipe(Recipe):
        def parts(self, data):
            return Parts(SoftmaxLoss(Wrong(1.0)))

    assert WrongRecipe().gradient_error(*generate(30)) > 1e-3


def test_warns_when_stopped_short():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        get("SA-BFGS", max_iter=1).fit(*generate(50))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("SA-BFGS", {"ridge": -1}, "ridge=-1 must be a number of at least 0"),
        ("SA-BFGS", {"ridge": "scaled"}, "ridge='scaled' must be a number"),
        ("SA-BFGS", {"standardize": "max"}, "Choose from 'minmax'"),
        ("LDL-LDM", {"n_clusters": 0}, "n_clusters=0 must be a whole number"),
        ("LDL-LDM", {"ridge": "auto", "manifold": None}, "manifold=None"),
        ("LDL4C", {"margin": 0}, "margin=0"),
        ("AA-BP", {"hidden": [8, 0]}, "hidden=0"),
        ("AA-BP", {"activation": "swish"}, "Choose from 'sigmoid'"),
        ("AA-BP", {"hidden": 10**8}, "would need about"),
        ("CPNN", {"hidden": (4, 4)}, "one hidden layer"),
        ("LDL-DVS", {"positive": [1, 0, 0]}, "negative=None must give a number for each of 3"),
    ],
)
def test_a_bad_setting_is_named(name, settings, message):
    with pytest.raises(ld.InputError, match=message):
        get(name, **settings).fit(*generate(20))
