"""Every feature on small, wide, sparse and long data, beside a peer or the bare arithmetic.

The cases are "estimators", "one row", "published", "enhancers", "measures", "guarantees", "files"
and "commands". A word such as "DRAM", "sparse" or "jsonl" selects within them.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import rel_entr
from scipy.stats import rankdata

import labeldist as ld
from benchmarks import sweep_files, sweep_models
from benchmarks.harness import Options, print_table
from benchmarks.sweep_cases import Shape, capped, generate, seconds, short

JUDGED = [
    Shape(200, 10, 2, "distribution"),
    Shape(1_000_000, 10, 2, "binary"),
    Shape(300_000, 100, 10, "distribution"),
    Shape(300_000, 100, 10, "counts"),
    Shape(300_000, 100, 10, "ranks"),
    Shape(10_000, 100, 200, "scores"),
    Shape(10_000, 100, 200, "ranks"),
]


def run(options: Options) -> None:
    sweep_models.estimators(options)
    sweep_models.one_row(options)
    sweep_models.published(options)
    sweep_models.enhancers(options)
    measures(options)
    guarantees(options)
    sweep_files.files(options)
    sweep_files.commands(options)


def _kl(y: np.ndarray, predicted: np.ndarray) -> float:
    return rel_entr(y / y.sum(axis=1, keepdims=True), predicted).sum(axis=1).mean()


def _spearman(y: np.ndarray, predicted: np.ndarray) -> float:
    a, b = (rankdata(side, axis=1) - (y.shape[1] + 1) / 2 for side in (-y, predicted))
    return np.mean(np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)))


def _auc(y: np.ndarray, predicted: np.ndarray) -> float:
    ones = y.sum(axis=1)
    wins = np.vecdot(y, rankdata(predicted, axis=1)) - ones * (ones + 1) / 2
    return np.nanmean(wins / (ones * (y.shape[1] - ones)))


BY_HAND = {"kl": _kl, "spearman": _spearman, "auc": _auc}


def measures(options: Options) -> None:
    def case(shape: Shape) -> dict[str, Any]:
        y, rng = generate(shape).y, np.random.default_rng(0)
        predicted = rng.dirichlet(np.ones(shape.labels), shape.rows)
        times = {
            name: seconds(partial(ld.metrics.get(name), y, predicted, target=shape.target))
            for name in ld.metrics.names(shape.target, main=True)
        }
        first, slowest = next(iter(times)), max(times, key=times.__getitem__)
        main = seconds(lambda: ld.metrics.evaluate(y, predicted, target=shape.target))
        by_hand = seconds(partial(BY_HAND[first], y, predicted))
        return {
            "first": f"`{first}` {short(1e3 * times[first])}",
            "by hand": 1e3 * by_hand,
            "slowest": f"`{slowest}` {short(1e3 * times[slowest])}",
            "main": 1e3 * main,
        }

    header = ["deciding measure", "by hand in SciPy", "slowest main measure", "all main measures"]
    _table(options, "measures", "Measures, ms", header, case)


def guarantees(options: Options) -> None:
    def case(shape: Shape) -> dict[str, Any]:
        X, y = generate(shape).X, generate(shape).y
        model = ld.MaxEnt(target=shape.target, alpha=1e-3).fit(X[:100], y[:100])
        region = ld.Conformal(model)
        steps = {
            "certify": partial(ld.certify, model, X, y),
            "calibrate": partial(region.calibrate, X, y),
            "interval": partial(region.predict_interval, X),
            "set": partial(region.predict_set, X),
        }
        predict = seconds(partial(model.predict, X))
        found = {"predict": 1e3 * predict} | {k: seconds(v) / predict for k, v in steps.items()}
        if shape.target in ("ranks", "binary"):  # which the training-set bounds refuse
            return found | {"risk": None}
        bare = ld.MaxEnt(target=shape.target, alpha=1e-3, standardize=False).fit(X, y)
        bound = partial(ld.theory.risk_bound, bare, X, y, radius=10 * shape.features**0.5)
        return found | {"risk": seconds(bound) / predict}

    header = ["`predict`, ms", "`certify`", "`calibrate`", "`predict_interval`", "`predict_set`"]
    header.append("`risk_bound`")
    _table(options, "guarantees", "Guarantees, as multiples of MaxEnt's prediction", header, case)


def _table(options: Options, word: str, title: str, header: list[str], case: Any) -> None:
    rows = []
    _ = ld.metrics, ld.certify, ld.MaxEnt  # the forks share these imports
    for shape in JUDGED:
        if options.wants(f"{word}: {shape}"):
            generate(shape)
            found = capped(partial(case, shape))
            rows.append([shape, *(short(found[key]) for key in found if key != "MB")])
    if rows:
        print_table(title, ["data", *header], rows)
