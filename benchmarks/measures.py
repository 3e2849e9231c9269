"""Every measure beside PyLDL's: the gap between the values, and how many times faster."""

from functools import partial

import numpy as np

from benchmarks.harness import Options, print_table, run_peer, timed
from labeldist import metrics

SHAPES = [(500_000, 5), (50_000, 100)]
CLASSES = ["accuracy", "precision", "sensitivity", "specificity", "youden_index"]
RENAMED = {
    "kl": ("kl_divergence", {}),
    "jensen_shannon": ("js_divergence", {}),
    "squared_chi2": ("chi2", {}),
    "l1": ("mean_absolute_error", {"mode": "micro"}),
    "squared_error": ("mean_squared_error", {"mode": "micro"}),
    "spearman_by_label": ("spearmanT", {}),
    "kendall_by_label": ("kendallT", {}),
    "match_m": ("match_m", {"m": 3}),
    "top_k_precision": ("top_k", {"k": 3, "mode": "precision"}),
    "top_k_recall": ("top_k", {"k": 3, "mode": "recall"}),
    "top_k_f1": ("top_k", {"k": 3}),
}
INPUTS = {"hamming": "sets", "jaccard": "sets", "subset_accuracy": "sets", "ood_error": "signed"}
OURS_ALONE = ["earth_movers", "auc", "top_label_error", "top_label_accuracy"]
# The peer loops over rows in Python for these, so both sides get fewer rows.
FEWER_ROWS = {"spearman": 2000, "kendall": 2000, "match_m": 20_000, "top_k": 20_000}


def run(options: Options) -> None:
    names = [name for name in metrics.names() if name not in OURS_ALONE and options.wants(name)]
    columns = [compare(options, names, *shape) for shape in SHAPES]
    header = [f"{n:,} × {m}: {what}" for n, m in SHAPES for what in ("ms", "times faster", "gap")]
    rows = [[name, *(cell for column in columns for cell in column[name])] for name in names]
    print_table("Measures", ["measure", *header], rows)


def compare(options: Options, names: list[str], n: int, m: int) -> dict[str, list[object]]:
    rng = np.random.default_rng(0)
    arrays = {}
    for side in ("true", "predicted"):
        shares = rng.dirichlet(np.full(m, 2), n)
        signed = np.tanh(shares * m - 1.3)
        arrays |= {
            f"shares_{side}": shares,
            f"sets_{side}": (signed > 0) * 1,
            f"signed_{side}": signed,
        }
    middle = np.arange(m) - (m - 1) / 2
    camps = {"pos": (middle > 0).tolist(), "neg": (middle < 0).tolist()}
    cases = {}
    for name in names:
        function, settings = RENAMED.get(name, (name, camps if "divisive" in name else {}))
        cases[name] = function, settings, INPUTS.get(name, "shares"), FEWER_ROWS.get(function, n)
    theirs = run_peer(options, "measures_pyldl", arrays, cases=cases, classes=CLASSES, repeats=3)

    results: dict[str, list[object]] = {}
    for name, (_, _, kind, rows) in cases.items():
        pair = arrays[f"{kind}_true"][:rows], arrays[f"{kind}_predicted"][:rows]
        value, seconds = timed(partial(metrics.get(name), *pair), 1 if "by_label" in name else 3)
        results[name] = [1000 * seconds, None, None]
        if theirs is not None:
            results[name][1:] = (
                f"{theirs[name][1] / seconds:.1f}",
                f"{abs(theirs[name][0] - value):.0e}",
            )
    return results
