"""AutoLDL's accuracy, time and memory beside extra trees, PyLDL and published figures.

Cases, for --only: "standard NAME", "ten-fold NAME", "tables NAME", "ordered", "parts", "budget"
and "million".
"""

import multiprocessing
import resource
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import GroupKFold, KFold, train_test_split

import labeldist as ld
from benchmarks.harness import Options, print_table, timed
from benchmarks.pyldl_runs import run_pyldl
from labeldist.io import TableSpec, load_table
from labeldist.metrics import kl
from labeldist.models.baseline import TrainingMean

STANDARD = ("SJAFFE", "SBU_3DFE", "emotion6", "M2B", "Music", "Yeast_alpha", "Yeast_cold", "Movie")
PYLDL = ("SA_BFGS", "AA_KNN", "LDSVR", "LDL_LRR")
# LDL-LRR's test KL in Jia, Shen, Li, Lu & Zhu, TKDE 2023.
PUBLISHED = {"SJAFFE": 0.0376, "emotion6": 0.5966, "Natural_Scene": 0.7314, "Movie": 0.0982}


def run(options: Options) -> None:
    ld.BoostedLDL(max_rounds=1).fit(*generated(20))  # imports are not part of any fit's time
    standard_sets(options)
    ten_fold(options)
    tables(options)
    for name, case in (("ordered", ordered), ("parts", parts), ("budget", budget)):
        if options.wants(name):
            case(options)
    if options.wants("million"):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            row = fresh.apply(million)
        header = ["KL", "MaxEnt's KL", "fit, s", "predict 100,000, s", "peak of the process, MB"]
        print_table("1,000,000 × 50, 5 labels", header, [row])


def extra_trees() -> ExtraTreesRegressor:
    return ExtraTreesRegressor(200, min_samples_leaf=2, max_features=0.3, random_state=0)


def three_splits(X: np.ndarray, D: np.ndarray) -> Iterator[list[np.ndarray]]:
    return (train_test_split(X, D, test_size=0.3, random_state=seed) for seed in range(3))


def judged(model, X, X_test, D, D_test) -> tuple[float, float]:
    """Return the test KL, and the CPU seconds of fit and predict."""
    predicted, seconds = timed(lambda: model.fit(X, D).predict(X_test))
    return kl(D_test, predicted), seconds


def standard_sets(options: Options) -> None:
    rows = []
    for name in (name for name in STANDARD if options.wants(f"standard {name}")):
        splits = list(three_splits(*options.ldl(name)))
        (mean, _), (trees, trees_time), (ours, our_time) = (
            np.mean([judged(model, *split) for split in splits], axis=0)
            for model in (TrainingMean(), extra_trees(), ld.AutoLDL())
        )
        peers = {method: [] for method in PYLDL}
        for X, X_test, D, D_test in splits:
            for method, result in run_pyldl(options, list(peers), X, D, X_test, cap=15).items():
                if result.shares is None:
                    del peers[method]
                else:
                    shares = np.maximum(result.shares, 1e-15)
                    peers[method].append(kl(D_test, shares / shares.sum(axis=1, keepdims=True)))
            if not peers:
                break
        best = min(peers, key=lambda method: np.mean(peers[method]), default=None)
        pyldl = np.mean(peers[best]) if best else None
        ratio = ours / min(trees, pyldl or np.inf)
        rows.append([name, mean, best, pyldl, trees, ours, ratio, trees_time, our_time])
    if rows:
        header = ["set", "mean", "best of PyLDL", "its KL", "extra trees", "AutoLDL", "ratio"]
        print_table("Test KL, three 70/30 splits", [*header, "trees, s", "AutoLDL, s"], rows)
        print(f"\nGeometric mean of the ratios: {np.exp(np.log([r[6] for r in rows]).mean()):.3f}")


def ten_fold(options: Options) -> None:
    rows = []
    for name in (name for name in PUBLISHED if options.wants(f"ten-fold {name}")):
        if name == "Natural_Scene":
            contents = loadmat(options.data / "natural_scene" / "ns.mat")
            X, D = contents["features"], contents["label_distribution"]
        else:
            X, D = options.ldl(name)
        folds = KFold(10, shuffle=True, random_state=0).split(X)
        ours = np.mean([judged(ld.AutoLDL(), X[a], X[b], D[a], D[b])[0] for a, b in folds])
        rows.append([name, PUBLISHED[name], ours, ours / PUBLISHED[name]])
    if rows:
        print_table("KL, ten folds", ["set", "LDL-LRR, published", "AutoLDL", "ratio"], rows)


_CENSUS = ["total_population", "cvap", "*_pct", "median_hh_inc", "ruralurban_cc"]
TABLES = {
    "vowels": (
        "vowels/vowels.csv",
        {"labels": ["votes_*"], "group": "speaker", "ignore": ["token", "intended"]},
        "counts",
    ),
    "elections": (
        "elections/election-context-2018.csv",
        {"labels": ["trump16", "clinton16", "otherpres16"], "group": "state", "features": _CENSUS},
        "counts",
    ),
    "Star Wars": ("star_wars/rankings.csv", {"labels": ["rank_*"]}, "ranks"),
    "stock": ("label_ranking/stock.txt", {"labels": ["ranking"]}, "ranks"),
    "emotions": ("mulan/emotions.arff", {}, "binary"),
    "ChaosNLI": (
        "chaosnli/chaosNLI_snli.jsonl",
        {"labels": ["label_count"], "features": ["example.premise", "example.hypothesis"]},
        "counts",
    ),
    "Yeast_spoem": ("ldl/Yeast_spoem.mat", {}, "distribution"),
}


def tables(options: Options) -> None:
    rows = []
    for name, (path, columns, target) in TABLES.items():
        if options.wants(f"tables {name}"):
            table = load_table(options.data / path, TableSpec(target=target, **columns))
            rows.append([name, *five_fold(table.features, table.labels, table.groups, target)])
    if options.wants("tables noise"):
        rng = np.random.default_rng(0)
        X, y = pd.DataFrame(rng.normal(size=(500, 20))), pd.DataFrame(rng.dirichlet([1] * 5, 500))
        rows.append(["noise", *five_fold(X, y, None, "distribution")])
    if rows:
        header = ["table", "mean", "MaxEnt", "ForestLDL", "extra trees", "AutoLDL", "AutoLDL, s"]
        print_table("KL, five folds that keep groups whole", header, rows)


def five_fold(X: pd.DataFrame, y: pd.DataFrame, groups, target: str) -> list[float]:
    """Return the KL to each row's stated shares for each model, and AutoLDL's seconds a fit."""
    truth = ld.targets.Annotations.parse(y, target)
    kinds = (TrainingMean, ld.MaxEnt, ld.ForestLDL, None, ld.AutoLDL)
    losses, seconds = np.empty((len(kinds), len(X))), []
    splitter = KFold(5, shuffle=True, random_state=0) if groups is None else GroupKFold(5)
    for train, test in splitter.split(X, groups=groups):
        train = train[truth.usable[train]]
        encoder = ld.TableEncoder().fit(X.iloc[train])
        seen, new = encoder.transform(X.iloc[train]), encoder.transform(X.iloc[test])
        within = None if groups is None else groups[train]
        for place, kind in enumerate(kinds):
            start = time.process_time()
            if kind:
                predicted = kind(target=target).fit(seen, y.iloc[train], groups=within).predict(new)
            elif isinstance(seen, np.ndarray):  # 1% of the mean keeps its KL finite
                predicted = extra_trees().fit(seen, truth.expected[train]).predict(new)
                predicted = 0.99 * predicted + 0.01 * truth.expected[train].mean(axis=0)
            else:
                predicted = np.full((len(test), truth.n_labels), np.nan)
            losses[place, test] = truth.take(test).loss(predicted)
        seconds.append(time.process_time() - start)
    means = losses[:, truth.usable].mean(axis=1)
    return [*(None if np.isnan(mean) else mean for mean in means), np.mean(seconds)]


def ordered(options: Options) -> None:
    X, scores = options.ldl("FG-Net")
    rows = []
    for is_ordered in (False, True):
        found = []
        for seen, new, y, truth in three_splits(X, scores / scores.sum(axis=1, keepdims=True)):
            predicted = ld.AutoLDL(ordered=is_ordered).fit(seen, y).predict(new)
            distance = np.abs(np.cumsum(truth - predicted, axis=1)).sum(axis=1).mean()
            found.append([kl(truth, predicted), distance])
        rows.append([is_ordered, *np.mean(found, axis=0)])
    print_table("FG-Net, three 70/30 splits", ["ordered", "KL", "earth mover's distance"], rows)


def parts(options: Options) -> None:
    """Each learner alone, with the published ones that PyLDL has or would have."""
    names = ("AA-kNN", "LDLLogitBoost", "StructTree", "StructRF")
    models = {kind.__name__: kind() for kind in (ld.KernelLDL, ld.ForestLDL, ld.BoostedLDL)}
    models |= {"NeighborsLDL": ld.NeighborsLDL(), "AutoLDL": ld.AutoLDL()}
    models |= {"extra trees": extra_trees()} | {name: ld.published.get(name) for name in names}
    columns = []
    for name in ("SBU_3DFE", "Movie"):
        X, X_test, D, D_test = split = next(three_splits(*options.ldl(name)))
        found = []
        for model in map(clone, models.values()):
            result = judged(model, *split)
            one_row = timed(lambda m=model, row=X_test[:1]: m.predict(row), repeats=10)[1]
            found.append([*result, 1000 * one_row])
        peer = run_pyldl(options, ["AA_KNN"], X, D, X_test)["AA_KNN"]
        found.append([None if peer.shares is None else kl(D_test, peer.shares), peer.seconds, None])
        columns.append(found)
    rows = [[n, *a, *b] for n, a, b in zip([*models, "PyLDL's AA_KNN"], *columns, strict=True)]
    header = ["model", "SBU_3DFE: KL", "s", "one row, ms", "Movie: KL", "s", "one row, ms"]
    print_table("Each learner with its defaults, one 70/30 split", header, rows)


def generated(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Fifty features, of which all act linearly and seven also in curves, steps and products."""
    X = np.random.default_rng(seed).normal(size=(n, 50))
    x = X.T
    curves = [np.sin(2 * x[0]) + x[1] * x[2], x[3] ** 2 / 2, abs(x[4] + x[5]), 1.5 * (x[6] > 0.5)]
    scores = X @ np.random.default_rng(99).normal(0, 0.1, (50, 5))
    scores[:, :4] += np.transpose(curves)
    return X, softmax(scores, axis=1)


def budget(options: Options) -> None:
    movie = next(three_splits(*options.ldl("Movie")))
    (X, D), (X_test, D_test) = generated(200_000), generated(5000, 1)
    rows = []
    for name, (seen, new, y, truth) in {
        "Movie": movie,
        "200,000 × 50": (X, X_test, D, D_test),
    }.items():
        for seconds in (1, 5, 20):
            start = time.monotonic()
            model = ld.AutoLDL(time_budget=seconds).fit(seen, y)
            rows.append([name, seconds, time.monotonic() - start, kl(truth, model.predict(new))])
    print_table("time_budget", ["data", "budget, s", "taken by the clock, s", "KL"], rows)


def million() -> list[float]:
    (X, D), (X_test, D_test) = generated(1_000_000), generated(100_000, 1)
    model, fit_seconds = timed(lambda: ld.AutoLDL().fit(X, D))
    predicted, predict_seconds = timed(lambda: model.predict(X_test))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    linear = kl(D_test, ld.MaxEnt().fit(X, D).predict(X_test))
    return [kl(D_test, predicted), linear, fit_seconds, predict_seconds, peak]
