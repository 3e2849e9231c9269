"""Learning Movie from rankings, as more and more of its rows are given in full.

It also draws docs/results/full-rows.svg.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import labeldist as ld
from benchmarks.accuracy import three_splits
from benchmarks.harness import Options, print_table
from labeldist.plot import style
from labeldist.targets import has_ties, to_ranks

FULL_ROWS = (0, 1, 5, 20, 100, None)
PLOT = Path(__file__).parents[1] / "docs" / "results" / "full-rows.svg"
# Chebyshev of the best method in Table 1 of Lu & Jia 2022 that has every row in full.
PAPERS_BEST = 0.114


def run(options: Options) -> None:
    X, D = options.ldl("Movie")
    untied = ~has_ties(D)
    splits = list(three_splits(X[untied], D[untied]))
    rows = []
    for n_full in FULL_ROWS:
        found = [
            [measured(model, *split, n_full) for model in (ld.AutoLDL(), ld.DRAM())]
            for split in splits
        ]
        rows.append(["all" if n_full is None else n_full, *np.mean(found, axis=0).ravel()])
    header = ["full rows", "AutoLDL: Chebyshev", "rho", "DRAM: Chebyshev", "rho"]
    print_table("Movie without tied rows, three 70/30 splits", header, rows)
    PLOT.write_text(style.to_svg(draw(rows)), encoding="utf-8")


def measured(model, X, X_test, D, D_test, n_full: int | None) -> tuple[float, float]:
    is_full = np.arange(len(D)) < (len(D) if n_full is None else n_full)
    y = np.where(is_full[:, None], D, to_ranks(D))
    model.fit(X, y, row_target=np.where(is_full, "distribution", "ranks"))
    predicted = model.predict(X_test)
    return ld.metrics.chebyshev(D_test, predicted), ld.metrics.spearman(D_test, predicted)


@style.styled
def draw(rows: list[list]) -> Figure:
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes, places = figure.add_subplot(), np.arange(len(rows))
    for column, name, colour in ((3, "DRAM", style.ACCENT), (1, "AutoLDL", style.PREDICTED)):
        axes.plot(places, [row[column] for row in rows], "o-", color=colour, label=name)
    axes.axhline(PAPERS_BEST, color=style.MUTED, ls=":", label="the paper's best, all rows in full")
    axes.set_xticks(places, [str(row[0]) for row in rows])
    axes.set(xlabel="training rows given in full; the rest are rankings", ylabel="test Chebyshev")
    axes.legend()
    return figure
