import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import labeldist as ld
from labeldist import metrics

RNG = np.random.default_rng(0)
X = RNG.dirichlet(np.ones(3), 60)
COUNTS = pd.DataFrame(RNG.multinomial(12, X), columns=["a", "b", "c"])
HALVES = [(np.arange(30), np.arange(30, 60))]


def test_a_scorer_reads_the_target_as_the_model_inside_does():
    pipeline = make_pipeline(StandardScaler(), ld.MaxEnt(target="counts"))
    scorers = {name: metrics.scorer(name) for name in ("chebyshev", "cosine")}
    search = GridSearchCV(
        pipeline, {"maxent__alpha": [1e3, 0.01]}, scoring=scorers, refit="chebyshev", cv=2
    )
    search.fit(X, COUNTS)
    assert search.best_params_ == {"maxent__alpha": 0.01}
    expected = metrics.chebyshev(COUNTS, search.predict(X), target="counts")
    assert scorers["chebyshev"](search, X, COUNTS[["c", "b", "a"]]) == pytest.approx(-expected)


def test_held_out_rankings_beside_a_baseline():
    ranks = ld.targets.to_ranks(X)
    model = ld.MaxEnt(target="counts", alpha=0.01).fit(X, COUNTS)
    mean = np.tile(model.mean_, (60, 1))
    assert metrics.scorer("spearman", target="ranks")(model, X, ranks) > 0.8
    assert metrics.spearman(ranks, mean, target="ranks") < 0.3


def test_any_regressor_can_be_scored():
    shares = COUNTS.to_numpy() / 12
    model = KNeighborsRegressor().fit(X, shares)
    expected = np.abs(shares - model.predict(X)).max(axis=1).mean()
    assert metrics.scorer("chebyshev")(model, X, shares) == pytest.approx(-expected)
    assert make_scorer(metrics.chebyshev)(model, X, shares) == pytest.approx(expected)


def test_weights_reach_the_scorer_by_metadata_routing():
    weights = RNG.random(60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = ld.MaxEnt(target="counts", alpha=0.01).set_fit_request(sample_weight=False)
        found = cross_validate(
            model,
            X,
            COUNTS,
            cv=HALVES,
            scoring=metrics.scorer("kl"),
            params={"sample_weight": weights},
        )
    predicted = model.fit(X[:30], COUNTS[:30]).predict(X[30:])
    expected = metrics.kl(COUNTS[30:], predicted, target="counts", sample_weight=weights[30:])
    assert found["test_score"] == pytest.approx([-expected])
