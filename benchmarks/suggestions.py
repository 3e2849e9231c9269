"""Whether suggested rows teach more than random ones, and whether planted mistakes are found."""

import numpy as np

import labeldist as ld
from benchmarks.accuracy import TABLES
from benchmarks.harness import Options, print_table
from labeldist.io import TableSpec, load_table

START, BATCH, SEEDS, RANDOM_DRAWS = 60, 60, 8, 3
PLANTED_SHARE = 0.05


def run(options: Options) -> None:
    rows = [
        [name, *added_rows(X, D), planted(X, D)]
        for name, (X, D) in data_sets(options)
        if options.wants(name)
    ]
    header = ["set", "KL, random rows", "KL, suggested rows", "ratio", "mistakes among the top 5%"]
    print_table(f"{BATCH} rows added to {START}; 5% of annotations swapped", header, rows)


def data_sets(options: Options):
    for name in ("vowels", "elections", "stock", "emotions"):
        path, columns, target = TABLES[name]
        table = load_table(options.data / path, TableSpec(target=target, **columns))
        truth = ld.targets.Annotations.parse(table.labels, target)
        X = ld.TableEncoder().fit_transform(table.features)
        yield name, (X[truth.usable], truth.expected[truth.usable])
    for name in ("SBU_3DFE", "emotion6"):
        yield name, options.ldl(name)


def added_rows(X: np.ndarray, D: np.ndarray) -> tuple[float, float, float]:
    found = []
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(X))
        test, rest = np.split(order, [len(X) * 3 // 10])
        known, pool = rest[:START], rest[START:1000]
        model = ld.KernelLDL().fit(X[known], D[known])
        batches = [ld.suggest(model, X[pool], BATCH, annotated=X[known])]
        batches += [rng.permutation(len(pool))[:BATCH] for _ in range(RANDOM_DRAWS)]
        grown = (np.r_[known, pool[batch]] for batch in batches)
        errors = [-model.fit(X[rows], D[rows]).score(X[test], D[test]) for rows in grown]
        found.append([np.mean(errors[1:]), errors[0]])
    random, suggested = np.mean(found, axis=0)
    return random, suggested, suggested / random


def planted(X: np.ndarray, D: np.ndarray) -> float:
    """Give some rows another row's annotation. Return their share of as many top suspects."""
    rng, y = np.random.default_rng(0), D.copy()
    wrong = rng.permutation(len(D))[: int(PLANTED_SHARE * len(D))]
    y[wrong] = D[rng.integers(len(D), size=len(wrong))]
    found = ld.suspects(ld.KernelLDL().fit(X, y), X, y)
    return np.isin(found.index[: len(wrong)], wrong).mean()
