"""The published recipes: beside PyLDL, tuned under ten folds, and at 100,000 rows.

Cases for --only: "peer SJAFFE", "peer SBU_3DFE", "peer Movie", "folds", "tuned", "large".
"""

import numpy as np
from sklearn.model_selection import KFold, train_test_split

import labeldist as ld
from benchmarks.harness import Options, peak_megabytes, print_table, timed
from benchmarks.pyldl_runs import run_pyldl
from labeldist.recipes import Recipe

# PyLDL's class names, which ld.published.get reads too.
OF_THE_TWO_PAPERS = ["SA_BFGS", "SA_IIS", "AA_BP", "LDL_LRR"]
OTHERS = [
    *("LDL_DPA", "LDLLC", "LDL_LCLR", "LALOT", "LDL_SCL", "LDL_HVLC", "LDL4C", "LDL_HR", "LDLM"),
    *("BD_LDL", "LDLSF", "TLRLDL", "TKLRLDL", "IncomLDL", "WInLDL"),
    *("CPNN", "BCPNN", "ACPNN", "Duo_LDL", "Delta_LDL", "LDL_DVS"),
    *("S_KLD", "S_LRR", "S_SCL", "S_CJS", "S_QFD2"),
]
QUICKEST_IN_PYLDL = ["SA_BFGS", "BD_LDL", "WInLDL", "IncomLDL", "AA_KNN", "PT_Bayes"]
PUBLISHED_WEIGHTS = {
    "LDL-LRR": {"ridge": 1, "ranking": 1e-3},
    "LDL-LDM": {"ridge": 1e-3, "manifold": 1, "local_manifold": 1},
}
POLES = {"positive": [1, 0, 0, 0, 0, 0], "negative": [0, 1, 0, 1, 1, 1]}
CAP_SECONDS = 25


def run(options: Options) -> None:
    for name in ("SJAFFE", "SBU_3DFE", "Movie"):
        if options.wants(f"peer {name}"):
            methods = OF_THE_TWO_PAPERS + OTHERS * (name != "Movie")
            beside_pyldl(options, name, *options.ldl(name), methods)
    if options.wants("peer generated"):
        made = ld.datasets.generate(40_000, 100, 10, shape="nonlinear", random_state=3)
        beside_pyldl(options, "Generated, 40,000 × 100", made.X, made.y, QUICKEST_IN_PYLDL)
    if options.wants("folds") and options.peer_python:
        over_folds(options)
    if options.wants("tuned"):
        tuned(options)
    if options.wants("large"):
        large()


def beside_pyldl(
    options: Options, data_name: str, X: np.ndarray, D: np.ndarray, methods: list[str]
) -> None:
    X, X_test, D, D_test = train_test_split(X, D, test_size=0.25, random_state=0)
    poles = {"LDL_DVS": {"pos": POLES["positive"], "neg": POLES["negative"]}}
    peers = run_pyldl(options, methods, X, D, X_test, CAP_SECONDS, poles)
    rows = []
    for name, peer in peers.items():
        model = ld.published.get(name, **(POLES if name in poles else {}))
        shares, seconds = timed(lambda model=model: model.fit(X, D).predict(X_test), repeats=2)
        row = [ld.published.describe(name).name, f"{ld.metrics.kl(D_test, shares):.4f}"]
        if peer.failure:
            speed = f"> {CAP_SECONDS / seconds:.0f}" if peer.failure.startswith(">") else None
            rows.append([*row, None, f"{seconds:.3f}", peer.failure, speed])
        else:
            kl = ld.metrics.kl(D_test, peer.shares / peer.shares.sum(axis=1, keepdims=True))
            times = f"{seconds:.3f}", f"{peer.seconds:.3f}", f"{peer.seconds / seconds:.1f}"
            rows.append([*row, f"{kl:.4f}", *times])
    mean = ld.metrics.kl(D_test, np.tile(D.mean(axis=0), (len(D_test), 1)))
    header = ["method", "KL", "PyLDL's KL", "seconds", "PyLDL's seconds", "times as fast"]
    print_table(f"{data_name} (training mean: KL {mean:.4f})", header, rows)


def over_folds(options: Options) -> None:
    """One split of SJAFFE tests on 54 rows, which cannot tell close methods apart."""
    (X, D), methods = options.ldl("SJAFFE"), ["LDL_LRR", "LDL_DPA", "LDLLC"]
    ours, theirs = np.empty((2, len(methods), *D.shape))
    for train, test in KFold(10, shuffle=True, random_state=0).split(X):
        peers = run_pyldl(options, methods, X[train], D[train], X[test])
        for place, name in enumerate(methods):
            ours[place, test] = ld.published.get(name).fit(X[train], D[train]).predict(X[test])
            theirs[place, test] = peers[name].shares
    rows = [
        [ld.published.describe(name).name, *(f"{ld.metrics.kl(D, P):.4f}" for P in both)]
        for name, *both in zip(methods, ours, theirs, strict=True)
    ]
    print_table("SJAFFE, ten folds", ["method", "KL", "PyLDL's KL"], rows)


def tuned(options: Options) -> None:
    rows = []
    for data_name in ("SJAFFE", "Movie"):
        X, D = options.ldl(data_name)
        folds = list(KFold(10, shuffle=True, random_state=0).split(X))
        for name, settings in PUBLISHED_WEIGHTS.items():
            row: list[object] = [data_name, name]
            for given in (settings, dict.fromkeys(settings, "auto")):
                model = ld.published.get(name, **given)
                scores, seconds = timed(
                    lambda m=model, X=X, D=D, folds=folds: [
                        m.fit(X[a], D[a]).score(X[b], D[b]) for a, b in folds
                    ]
                )
                row.append(f"{-np.mean(scores):.4f}")
            rows.append([*row, f"{seconds / len(folds):.1f}"])
    header = ["data", "method", "KL, published weights", "KL, tuned", "seconds a tuned fit"]
    print_table("Ten folds, tuned inside the training rows", header, rows)


def large() -> None:
    data = ld.datasets.generate(102_000, 50, 5, target="distribution", concentration=20)
    X, D, X_test, D_test = data.X[2000:], data.y[2000:], data.X[:2000], data.y[:2000]
    rows = []
    for name in ld.published.names("learner"):
        model = ld.published.get(name)
        if isinstance(model, Recipe):
            megabytes, seconds = timed(lambda m=model: peak_megabytes(lambda: m.fit(X, D)))
            kl = -model.score(X_test, D_test)
            rows.append([name, f"{kl:.4f}", f"{seconds:.1f}", round(megabytes)])
    least = ld.metrics.kl(D_test, data.mean[:2000])
    title = f"100,000 rows, 50 features, 5 labels (the true model: KL {least:.4f})"
    print_table(title, ["method", "KL", "seconds", "peak MB"], rows)
