"""The comparisons with PyLDL that outlast the other topics' caps, under a longer one."""

from functools import partial

from sklearn.model_selection import train_test_split

import labeldist as ld
from benchmarks.harness import Options, print_table, timed
from benchmarks.pyldl_runs import run_pyldl

CAP_SECONDS = 120
CASES = {
    "SBU_3DFE": "LEVI LDLF SA_IIS LIBLE ConLE ML TLRLDL TKLRLDL RKNN_LDL SNEFY_LDL CPNN BCPNN "
    "LDLSF LDL_DPM ACPNN",
    "Movie": "AA_BP LEVI LDLF GLLE PT_SVM SA_IIS",
}


def run(options: Options) -> None:
    for data, names in CASES.items():
        if not (wanted := [name for name in names.split() if options.wants(f"{data} {name}")]):
            continue
        X, D = options.ldl(data)
        rows = (compared(options, name, X, D) for name in wanted)
        header = ["method", "KL", "PyLDL's KL", "seconds", "PyLDL's seconds"]
        print_table(f"{data}, PyLDL stopped after {CAP_SECONDS} s", header, rows)


def compared(options: Options, name: str, X, D) -> list:
    method = ld.published.describe(name)
    if method.role == "enhancer":
        truth, given = D, (X, ld.targets.to_binary(D).astype(float))
        work = partial(ld.published.get(name, target="binary").fit_transform, *given)
    else:
        X, X_test, D, truth = train_test_split(X, D, test_size=0.25, random_state=0)
        given = X, D, X_test

        def work():
            return ld.published.get(name).fit(X, D).predict(X_test)

    shares, seconds = timed(work)
    peer = run_pyldl(options, [name], *given, cap=CAP_SECONDS)[name]
    if peer.shares is None:
        return [method.name, ld.metrics.kl(truth, shares), None, seconds, peer.failure]
    theirs = peer.shares.clip(0).astype(float)
    peer_kl = ld.metrics.kl(truth, theirs / theirs.sum(axis=1, keepdims=True))
    return [method.name, ld.metrics.kl(truth, shares), peer_kl, seconds, peer.seconds]
