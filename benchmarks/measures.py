"""Every measure beside PyLDL's: the gap between the values, and how many times faster."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import Options, print_table, run_peer, timed
from labeldist import metrics

SHAPES = [(500_000, 5), (50_000, 100)]
# Measures that take the peer under 50 ms are timed again on eight times the rows.
QUICK_SECONDS, LARGER = 0.05, 8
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


class Result(NamedTuple):
    seconds: float
    peer_seconds: float | None = None
    gap: float | None = None

    def cells(self) -> list[Any]:
        if self.peer_seconds is None:
            return [1000 * self.seconds, None, None]
        return [1000 * self.seconds, f"{self.peer_seconds / self.seconds:.1f}", f"{self.gap:.0e}"]


def run(options: Options) -> None:
    names = [name for name in metrics.names() if name not in OURS_ALONE and options.wants(name)]
    for n, m in SHAPES:
        found = compare(options, names, n, m)
        _show(found, n, m)
        quick = [name for name in names if (found[name].peer_seconds or 1) < QUICK_SECONDS]
        for kind in dict.fromkeys(map(_kind, quick)):  # one at a time, to spare memory
            found |= compare(
                options, [each for each in quick if _kind(each) == kind], n * LARGER, m
            )
        if quick:
            _show({name: found[name] for name in quick}, n * LARGER, m)


def _show(found: dict[str, Result], n: int, m: int) -> None:
    rows = [[name, *result.cells()] for name, result in found.items()]
    print_table(f"{n:,} × {m}", ["measure", "ms", "times faster", "gap"], rows)


def _kind(name: str) -> str:
    return INPUTS.get(name, "shares")


def compare(options: Options, names: list[str], n: int, m: int) -> dict[str, Result]:
    rng = np.random.default_rng(0)
    makers = {
        "shares": lambda shares: shares,
        "sets": lambda shares: (shares * m > 1.3) * 1,
        "signed": lambda shares: np.tanh(shares * m - 1.3),
    }
    arrays = {}
    for side in ("true", "predicted"):
        shares = rng.dirichlet(np.full(m, 2), n)
        arrays |= {f"{kind}_{side}": makers[kind](shares) for kind in set(map(_kind, names))}
    middle = np.arange(m) - (m - 1) / 2
    camps = {"pos": (middle > 0).tolist(), "neg": (middle < 0).tolist()}
    cases = {}
    for name in names:
        function, settings = RENAMED.get(name, (name, camps if "divisive" in name else {}))
        cases[name] = function, settings, _kind(name), FEWER_ROWS.get(function, n)
    theirs = run_peer(options, "measures_pyldl", arrays, cases=cases, classes=CLASSES, repeats=3)

    results = {}
    for name, (_, _, kind, rows) in cases.items():
        pair = arrays[f"{kind}_true"][:rows], arrays[f"{kind}_predicted"][:rows]
        value, seconds = timed(partial(metrics.get(name), *pair), 1 if "by_label" in name else 3)
        results[name] = Result(seconds)
        if theirs is not None:
            results[name] = Result(seconds, theirs[name][1], abs(theirs[name][0] - value))
    return results
