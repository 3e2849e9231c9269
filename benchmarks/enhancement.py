"""Label enhancers, and the learners beside them: recovery, accuracy, time and memory."""

import numpy as np
from scipy.io import loadmat
from sklearn.model_selection import train_test_split

from benchmarks.harness import Options, peak_megabytes, print_table, run_peer, timed
from benchmarks.pyldl_runs import PeerRun, run_pyldl
from labeldist import datasets, metrics, published
from labeldist._math.simplex import normalize, softmax
from labeldist.targets import to_binary, to_ranks

ENHANCERS = ("GLLE", "LEVI", "FCM", "KM", "LP", "ML", "LIBLE", "ConLE")
RECOVERY_SETS = ("SJAFFE", "Yeast_spoem", "Yeast_cold", "Yeast_alpha", "SBU_3DFE", "Movie")
# Recovery Chebyshev in Xu, Shu, Liu & Geng, ICML 2020.
PUBLISHED = {
    "FCM": (0.132, 0.233, 0.141, 0.044, 0.135, 0.230),
    "KM": (0.214, 0.408, 0.252, 0.063, 0.238, 0.234),
    "LP": (0.107, 0.163, 0.137, 0.040, 0.123, 0.161),
    "ML": (0.186, 0.403, 0.242, 0.057, 0.233, 0.164),
    "GLLE": (0.087, 0.088, 0.066, 0.020, 0.126, 0.122),
    "LEVI": (0.073, 0.063, 0.051, 0.013, 0.092, 0.109),
}
PYLDL_NAMES = {
    "PT-Bayes": "PT_Bayes",
    "PT-SVM": "PT_SVM",
    "LDSVR": "LDSVR",
    "LDLF": "LDLF",
    "RkNN-LDL": "RKNN_LDL",
    "SNEFY-LDL": "SNEFY_LDL",
    "LDL-DPM": "LDL_DPM",
    "Shallow S-LDL": "Shallow_S_LDL",
    "DF-LDL": "DF_LDL",
    "AdaBoost-LDL": "AdaBoostLDL",
    "RG4LDL": "RG4LDL",
    "GLD-kNN": "GLD_KNN",
    "GLD-SVR": "GLD_SVR",
    "GLD-BFGS": "GLD_BFGS",
}
GENERALIZED = ("GLD-kNN", "GLD-SVR", "GLD-BFGS")
PEER_SETS = ("SJAFFE", "SBU_3DFE")
CAP = 20


def run(options: Options) -> None:
    """Each function below is a case that --only can name."""
    beside_pyldl = (enhancers, learners, generalized, slowest, movie, adaptation)
    for case in (recovery, shuffled, mixed, *beside_pyldl, large):
        if options.wants(case.__name__):
            case(options)


def binary_set(options: Options, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, 0/1 labels and the truth; the published 0/1 labels where there are any."""
    path = options.data / "enhancement" / f"{name}_binary.mat"
    if not path.exists():
        X, truth = options.ldl(name)
        return X, to_binary(truth).astype(float), truth
    contents = loadmat(path)
    parts = ("features", "logicalLabel", "labelDistribution")
    return tuple(np.ascontiguousarray(contents[part], dtype=float) for part in parts)


def enhance(name, X, y, target="binary", **fit_arguments):
    return published.get(name, target=target).fit_transform(X, y, **fit_arguments)


def recovery(options: Options) -> None:
    sets = [binary_set(options, name) for name in RECOVERY_SETS]
    rows = [
        [name, *(f"{metrics.chebyshev(D, softmax(scale * L)):.3f}" for _, L, D in sets)]
        for name, scale in (("uniform guess", 0), ("softmax(L)", 1))
    ]
    for name in ENHANCERS:
        cells = [f"{metrics.chebyshev(D, enhance(name, X, L)):.3f}" for X, L, D in sets]
        if name in PUBLISHED:
            cells = [f"{a} ({b:.3f})" for a, b in zip(cells, PUBLISHED[name], strict=True)]
        rows.append([name, *cells])
    print_table("Recovery Chebyshev (published)", ["", *RECOVERY_SETS], rows)


def shuffled(options: Options) -> None:
    rows, rng = [], np.random.default_rng(0)
    sets = [datasets.generate(1500, target="binary", shape=s) for s in ("linear", "nonlinear")]
    for name in ENHANCERS:
        pairs = [(data, X) for data in sets for X in (data.X, rng.permutation(data.X))]
        rows.append([name, *(metrics.chebyshev(d.truth, enhance(name, X, d.y)) for d, X in pairs)])
    header = ["", "linear", "X shuffled", "non-linear", "X shuffled"]
    print_table("Recovery Chebyshev on generated data", header, rows)


def mixed(options: Options) -> None:
    rows = []
    for set_name, target in (("SBU_3DFE", "binary"), ("Yeast_cold", "binary"), ("Movie", "ranks")):
        X, D = options.ldl(set_name)
        kept = np.random.default_rng(0).permutation(len(D))
        X, D = X[kept], normalize(D[kept])
        cheap, full = (to_binary if target == "binary" else to_ranks)(D), np.arange(len(D)) < 20
        mix = np.where(full[:, None], D, cheap)
        for name in ("GLLE", "LEVI", "LP"):
            alone = enhance(name, X, cheap, target)
            helped = enhance(name, X, mix, row_target=np.where(full, "distribution", target))
            errors = (metrics.chebyshev(D[~full], shares[~full]) for shares in (alone, helped))
            rows.append([set_name, target, name, *errors])
    header = ["set", "target", "method", "alone", "with 20 full rows"]
    print_table("Recovery Chebyshev of the other rows", header, rows)


def beside_peer(name, set_name, truth, work, peer: PeerRun, cap: float = CAP) -> list:
    shares, seconds = timed(work, repeats=2)
    row = [name, set_name, metrics.kl(truth, shares)]
    if peer.failure:
        ratio = f"> {cap / seconds:.0f}" if peer.failure.startswith(">") else None
        return [*row, None, seconds, peer.failure, ratio]
    kl = metrics.kl(truth, normalize(peer.shares)) if np.isfinite(peer.shares).all() else "NaN"
    return [*row, kl, seconds, peer.seconds, peer.seconds / seconds]


PEER_HEADER = ["method", "set", "KL", "PyLDL KL", "seconds", "PyLDL seconds", "times as fast"]


def enhancers(options: Options) -> None:
    rows = []
    for set_name in PEER_SETS:
        X, L, D = binary_set(options, set_name)
        peers = run_pyldl(options, ENHANCERS, X, L, cap=CAP)
        for name in ENHANCERS:
            work = lambda name=name, X=X, L=L: enhance(name, X, L)  # noqa: E731
            rows.append(beside_peer(name, set_name, D, work, peers[name]))
    print_table("Enhancers beside PyLDL", PEER_HEADER, rows)


def learner_rows(options: Options, set_name: str, names, cap: float, seed: int = 0) -> list[list]:
    X, X_test, D, D_test = train_test_split(
        *options.ldl(set_name), test_size=0.25, random_state=seed
    )
    theirs = [PYLDL_NAMES[name] for name in names]
    if names is GENERALIZED:
        degrees = 2 * D / np.linalg.norm(D, axis=1, keepdims=True) - 1
        bounds = {name: {"lower_bounds": 0, "upper_bounds": 1} for name in theirs}
        peers = {
            name: peer if peer.failure else PeerRun(peer.shares + 1, peer.seconds)
            for name, peer in run_pyldl(options, theirs, X, degrees, X_test, cap, bounds).items()
        }
    else:
        peers = run_pyldl(options, theirs, X, D, X_test, cap)
    rows = []
    for name in names:
        work = lambda name=name: published.get(name).fit(X, D).predict(X_test)  # noqa: E731
        rows.append(beside_peer(name, set_name, D_test, work, peers[PYLDL_NAMES[name]], cap))
    return rows


def learners(options: Options) -> None:
    names = [name for name in PYLDL_NAMES if name not in GENERALIZED]
    rows = [row for part in PEER_SETS for row in learner_rows(options, part, names, CAP)]
    print_table("Learners beside PyLDL", PEER_HEADER, rows)


def generalized(options: Options) -> None:
    rows = [row for part in PEER_SETS for row in learner_rows(options, part, GENERALIZED, CAP)]
    print_table("Generalised distributions beside PyLDL", PEER_HEADER, rows)
    if options.peer_python:  # one split of SJAFFE tests on only 54 rows
        runs = [learner_rows(options, "SJAFFE", GENERALIZED, CAP, seed) for seed in range(5)]
        means = np.mean([[row[2:4] for row in run] for run in runs], axis=0)
        rows = [[name, *pair] for name, pair in zip(GENERALIZED, means, strict=True)]
        print_table("SJAFFE, mean of five splits", ["method", "KL", "PyLDL KL"], rows)


def slowest(options: Options) -> None:
    print_table("With a longer cap", PEER_HEADER, learner_rows(options, "SJAFFE", ["LDL-DPM"], 120))


def movie(options: Options) -> None:
    rows = learner_rows(options, "Movie", ("PT-Bayes", "PT-SVM", "LDLF"), CAP)
    rows += learner_rows(options, "Movie", ("LDSVR",), 180)
    X, L, D = binary_set(options, "Movie")
    for name, peer in run_pyldl(options, ("GLLE", "LEVI"), X, L, cap=CAP).items():
        rows.append(beside_peer(name, "Movie", D, lambda name=name: enhance(name, X, L), peer))
    print_table("Beside PyLDL on Movie", PEER_HEADER, rows)


def adaptation(options: Options) -> None:
    """LDL-DA from 500 rows of SBU_3DFE to 40 others, and SSG-LDL's oversampling of SJAFFE."""
    X, D = options.ldl("SBU_3DFE")
    source, own, test = np.split(np.random.default_rng(0).permutation(len(X)), [500, 540])
    arrays = {"X_source": X[source], "y_source": D[source], "X": X[own], "y": D[own]}
    few_X, few_X_test, few_D, few_D_test = train_test_split(
        *options.ldl("SJAFFE"), test_size=0.25, random_state=0
    )
    results = run_peer(
        options, "pyldl_adaptation", arrays | {"X_test": X[test], "few_X": few_X, "few_y": few_D}
    )
    adapted = sampled = PeerRun(failure="not run")
    learner = published.get("SA-BFGS")
    if results:
        adapted = PeerRun(results["shares"], results["adaptation_seconds"])
        more = np.vstack([few_X, results["new_X"]]), np.vstack([few_D, results["new_y"]])
        shares, seconds = timed(lambda: learner.fit(*more).predict(few_X_test))
        sampled = PeerRun(shares, results["sampling_seconds"] + seconds)

    def adapt(**source_domain):
        return published.get("LDL-DA").fit(X[own], D[own], **source_domain).predict(X[test])

    def oversample():
        return published.get("SSG-LDL").fit(few_X, few_D).predict(few_X_test)

    pair = X[source], D[source]
    rows = [
        beside_peer("LDL-DA", "SBU_3DFE", D[test], lambda: adapt(source=pair), adapted),
        beside_peer("LDL-DA, no source", "SBU_3DFE", D[test], adapt, PeerRun(failure="-")),
        beside_peer("SSG-LDL", "SJAFFE", few_D_test, oversample, sampled),
    ]
    print_table("Domain adaptation and oversampling", PEER_HEADER, rows)


def large(options: Options) -> None:
    data = datasets.generate(100_000, 50, 5, shape="nonlinear")
    X, D, rows = data.X, data.truth, []
    L = to_binary(D)
    for name in (*ENHANCERS, *PYLDL_NAMES, "LDL-DA", "SSG-LDL"):

        def work(name=name):
            if name in ENHANCERS:
                return enhance(name, X, L)
            return published.get(name).fit(X, D).predict(X[:1000])

        rows.append([name, *timed(lambda work=work: peak_megabytes(work))])
    print_table("100,000 rows of 50 features, 5 labels", ["method", "peak MB", "seconds"], rows)
