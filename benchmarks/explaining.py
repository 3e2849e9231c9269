"""The time of feature importance, suggestions, suspects and the report, on generated data.

The cases are "importance" and "review".
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_predict

import labeldist as ld
from benchmarks.harness import Options, print_table
from benchmarks.sweep_cases import Shape, generate, seconds, short
from labeldist.report import write_report

PICKS, SEEDS, REFERENCE_ROUNDS = 20, 5, 40


def run(options: Options) -> None:
    for name, case in {"importance": importance, "review": review}.items():
        if options.wants(name):
            case()


def held_out_cases() -> Iterator[tuple[str, Any, Any, np.ndarray]]:
    linear = ld.MaxEnt(alpha=1e-3)
    for model, n, features, labels in [
        (ld.ForestLDL(), 200, 10, 5),
        (ld.KernelLDL(), 2000, 30, 10),
        (linear, 2000, 30, 200),
        (linear, 1000, 300, 10),
    ]:
        data = generate(Shape(500, features, labels, "distribution"))
        name = f"`{type(model).__name__}`, {n:,} × {features}, {labels} labels"
        yield name, clone(model).fit(data.X, data.y), data.X_test[:n], data.truth[:n]
    data = generate(Shape(500, 20, 5, "distribution"))
    table = pd.DataFrame(np.vstack([data.X, data.X_test])).add_prefix("x")
    table = table.assign(
        **{f"x{j}": "k" + table[f"x{j}"].clip(-2, 2).round().astype(str) for j in range(10)}
    )
    model = ld.TableModel(model="maxent", folds=0).fit(table[:500], data.y)
    yield "`TableModel`, 2,000 × 20, half categories", model, table[500:2500], data.truth[:2000]


def importance() -> None:
    header = ["model and rows", "default, s", "its error", "peer, s", "its error"]
    header += ["swaps a cell, as steady", "s", "ratio"]
    print_table(
        "Importance", header, [[name, *beside_peer(*case)] for name, *case in held_out_cases()]
    )


def beside_peer(model: Any, X: Any, y: np.ndarray) -> list[Any]:
    """Time the default, and the fewest swaps whose figures are as steady as scikit-learn's."""

    def ours(seed: int, n_swaps: int | None = None) -> np.ndarray:
        return ld.importance(model, X, y, n_swaps=n_swaps, random_state=seed).to_numpy()[:, -1]

    def peer(seed: int) -> np.ndarray:
        return permutation_importance(model, X, y, random_state=seed).importances_mean

    reference = ours(SEEDS, REFERENCE_ROUNDS * X.size)

    def judged(way: Callable[[int], np.ndarray]) -> tuple[float, float]:
        squares = [(way(seed) - reference) ** 2 for seed in range(SEEDS)]
        return seconds(partial(way, 0)), np.sqrt(np.mean(squares)) / reference.max()

    default, (peer_seconds, peer_error) = judged(ours), judged(peer)
    for rounds in (1, 2, 4, 6, 8, 16):
        n_swaps = rounds * X.size
        spent, error = judged(partial(ours, n_swaps=n_swaps))
        if error <= peer_error:
            steady = [rounds, short(spent), short(peer_seconds / spent)]
            break
    else:
        steady = [f"> {rounds}", None, None]
    return [*map(short, (*default, peer_seconds, peer_error)), *steady]


def review() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for shape in [
            Shape(200, 10, 5, "distribution"),
            Shape(3000, 30, 200, "distribution"),
            Shape(30_000, 30, 10, "distribution"),
            Shape(300_000, 30, 10, "distribution"),
            Shape(5000, 100_000, 10, "distribution", is_sparse=True),
        ]:
            data = generate(shape)
            case = ld.MaxEnt(alpha=1e-3).fit(data.X, data.y), data.X, data.y
            rows.append([str(shape).removesuffix(", distribution")])
            for ours, peer in [
                (partial(ld.suggest, *case[:2], PICKS), partial(cluster_centres, data.X)),
                (partial(ld.suspects, *case), partial(worst_out_of_fold, *case)),
            ]:
                rows[-1].append(f"{short(seconds(ours))} ({short(seconds(peer))})")
            page = partial(write_report, *case, Path(folder) / "page.html")
            page()  # the first page pays for importing Matplotlib
            rows[-1] += [short(seconds(partial(ld.importance, *case))), short(seconds(page))]
    header = ["data", "`suggest`, s", "`suspects`, s", "`importance`, s", "`write_report`, s"]
    print_table("With MaxEnt; scikit-learn in brackets", header, rows)


def cluster_centres(X: Any) -> np.ndarray:
    return KMeans(PICKS, random_state=0).fit_transform(X).argmin(axis=0)


def worst_out_of_fold(model: Any, X: Any, y: np.ndarray) -> np.ndarray:
    return np.argsort(-rel_entr(y, cross_val_predict(model, X, y)).sum(axis=1))
