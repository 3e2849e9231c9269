"""`compare` against PyLDL's runner and scikit-learn's."""

from sklearn.model_selection import KFold, cross_validate

import labeldist as ld
from benchmarks.harness import Options, print_table, run_peer, timed

METHODS = {"SA-BFGS": "SA_BFGS", "AA-kNN": "AA_KNN"}
MEASURES = ["kl", "chebyshev", "clark", "canberra", "cosine", "intersection"]


def run(options: Options) -> None:
    if options.wants("compare"):
        header = ["data", "compare s", "cross_validate s", "PyLDL s", "PyLDL / ours"]
        header += ["our KL", "PyLDL's KL"]
        rows = [_runners(options, name) for name in ("SJAFFE", "Yeast_alpha", "SBU_3DFE")]
        print_table("Five folds of SA-BFGS and AA-kNN, six measures", header, rows)


def _runners(options: Options, name: str) -> list:
    X, y = options.ldl(name)
    folds = KFold(5, shuffle=True, random_state=1)  # the folds of PyLDL's first round
    models = list(map(ld.published.get, METHODS))
    scoring = {measure: ld.metrics.scorer(measure) for measure in MEASURES}
    found, ours = timed(
        lambda: ld.experiment.compare(models, (X, y), folds=folds, measures=MEASURES), 2
    )
    _, plain = timed(
        lambda: [cross_validate(each, X, y, cv=folds, scoring=scoring) for each in models]
    )
    peer = run_peer(
        options, "pyldl_experiment", {"X": X, "y": y}, methods=[*METHODS.values()], folds=5
    )
    own_kl = _listed(found.means("kl").iloc[: len(METHODS), 0])
    if peer is None:
        return [name, ours, plain, None, None, own_kl, None]
    return [name, ours, plain, peer["seconds"], peer["seconds"] / ours, own_kl, _listed(peer["kl"])]


def _listed(values: object) -> str:
    return ", ".join(f"{value:.4f}" for value in values)
