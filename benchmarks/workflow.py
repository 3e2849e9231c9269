"""The command line on real files, the table encoder beside scikit-learn's, and a very large file.

The cases are "files", "text" and "encoder". "4gb" runs only when asked for by name.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_union
from sklearn.preprocessing import OneHotEncoder

import labeldist as ld
from benchmarks.harness import Options, print_table, timed
from benchmarks.sweep_cases import short
from labeldist.cli import main

VOWELS = ["--labels", "votes_*", "--target", "counts", "--group", "speaker", "--ignore", "intended"]
EMBEDDER = "Xenova/all-MiniLM-L6-v2"


def run(options: Options) -> None:
    cases = {"files": files, "text": text, "encoder": encoder}
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            if options.wants(name):
                case(options, Path(folder))
        if "4gb" in options.only:
            large_file(Path(folder))


def files(options: Options, folder: Path) -> None:
    ranked = ["--labels", "ranking", "--target", "ranks"]
    cases = [
        ("vowels/vowels.csv", VOWELS, "maxent", "kl"),
        ("star_wars/rankings.csv", ["--labels", "rank_*", "--target", "ranks"], "dram", "spearman"),
        ("label_ranking/vehicle.txt", ranked, "dram", "spearman"),
        ("label_ranking/stock.txt", ranked, "dram", "spearman"),
    ]
    rows = []
    for name, flags, linear, measure in cases:
        train, test = split(options.data / name, folder)
        for model in (linear, "auto"):
            scores = fit_and_evaluate([train, *flags, "--model", model], [test], measure, folder)
            rows.append([name, model, measure, *scores])
    header = ["file", "model", "measure", "held out", "training mean", "fit, s"]
    print_table("fit, then evaluate", header, rows)


def text(options: Options, folder: Path) -> None:
    train, test = split(options.data / "emobank" / "sentences.csv", folder)
    ratings = options.data / "emobank" / "individual_reader_ratings.csv"
    fit = [ratings, "--layout", "votes", "--labels", "V", "--item", "id", "--join", train]
    fit += ["--features", "text", "--ordered"]
    rows = []
    for features, flags in [("n-grams", []), ("n-grams and embeddings", ["--embed", EMBEDDER])]:
        for model in ("maxent", "auto"):
            words = [*fit, *flags, "--model", model]
            rows.append(
                [features, model, *fit_and_evaluate(words, [ratings, "--join", test], "kl", folder)]
            )
    header = ["features", "model", "held-out KL", "training mean", "fit, s"]
    print_table("EmoBank valence from the text", header, rows)


def encoder(options: Options, folder: Path) -> None:
    rows = []
    for name, table in encoder_tables(options):
        ours, peer = ld.TableEncoder(), encoder_by_hand(table)
        rows.append([name])
        for step in ("fit_transform", "transform"):
            a, b = (timed(partial(getattr(each, step), table), 3)[1] for each in (ours, peer))
            rows[-1] += [f"{short(a)} ({short(b)})", short(b / a)]
    header = ["table", "fit_transform, s", "ratio", "transform, s", "ratio"]
    print_table("TableEncoder, with scikit-learn in brackets", header, rows)


def encoder_tables(options: Options) -> Iterator[tuple[str, pd.DataFrame]]:
    rng = np.random.default_rng(0)

    def numbers(*shape: int, gaps: float = 0) -> pd.DataFrame:
        frame = pd.DataFrame(rng.normal(size=shape)).add_prefix("x")
        return frame.mask(rng.random(shape) < gaps)

    def categories(*shape: int, levels: int = 5) -> pd.DataFrame:
        names = np.array([f"k{level}" for level in range(levels)], dtype=object)
        return pd.DataFrame(rng.choice(names, shape)).add_prefix("c")

    texts = pd.read_csv(options.data / "emobank" / "sentences.csv", keep_default_na=False)["text"]
    yield "7,572 sentences", texts.to_frame()
    pages = map(" ".join, rng.choice(texts.to_numpy(object), (1000, 40)))
    yield "1,000 texts of 40 sentences", pd.DataFrame({"text": pages})
    for n in (200, 500_000):
        mixed = numbers(n, 10, gaps=0.05).join(categories(n, 4))
        yield f"{n:,} rows, 10 numbers and 4 categories", mixed
    yield "500,000 rows, 4 categories of 5,000 levels", categories(500_000, 4, levels=5000)
    yield "500 rows, 10,000 numbers with gaps", numbers(500, 10_000, gaps=0.05)
    yield "500 rows, 10,000 whole numbers", numbers(500, 10_000).round().astype(int)
    yield "1,000 rows, 1,000 categories", categories(1000, 1000)


def encoder_by_hand(table: pd.DataFrame) -> Any:
    ngrams = make_union(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=2, sublinear_tf=True),
    )
    numbers, categories = ([name for name in table if name[0] == start] for start in "xc")
    return make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=not numbers), categories),
        (ngrams, "text" if "text" in table else []),
    )


def large_file(folder: Path, n: int = 2_040_000, held_out: int = 50_000) -> None:
    path, model = folder / "large.csv", folder / "large.ldist"
    writer = "import sys; from benchmarks.workflow import write_large; write_large(*sys.argv[1:])"
    process("-c", writer, path, n, held_out)
    size = path.stat().st_size / 1e9
    flags = ["--labels", "votes_*", "--target", "counts", "--model", "maxent"]
    seconds, megabytes = process("-m", "labeldist", "fit", path, *flags, "-o", model)
    path.unlink()
    data = large_data(n + held_out)
    whole = ld.MaxEnt(target="counts").fit(data.X[:n], data.y[:n])
    chunked_kl, whole_kl = (-each.score(data.X[n:], data.y[n:]) for each in (ld.load(model), whole))
    header = ["file, GB", "peak memory, MB", "CPU seconds", "held-out KL", "KL, fitted in memory"]
    row = [size, megabytes, seconds, f"{chunked_kl:.6f}", f"{whole_kl:.6f}"]
    print_table(f"fit --model maxent on {n:,} rows", header, [row])


def large_data(n: int) -> Any:
    return ld.datasets.generate(n, 100, 10, target="counts")


def write_large(path: str, n: str, held_out: str) -> None:
    """Runs in a process of its own, since a child's peak memory starts from its parent's."""
    import pyarrow as pa
    from pyarrow import csv

    data = large_data(int(n) + int(held_out))
    names = [f"x{j}" for j in range(100)] + [f"votes_{j}" for j in range(10)]
    with open(path, "wb") as file:
        for start in range(0, int(n), 40_000):
            rows = slice(start, min(start + 40_000, int(n)))
            table = pa.table([*data.X[rows].T.copy(), *data.y[rows].T.copy()], names)
            csv.write_csv(table, file, csv.WriteOptions(include_header=not start))


def split(path: Path, folder: Path) -> tuple[Path, Path]:
    """Hold out the speakers whose number divides by 3, or else a random 30% of the rows."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    if "speaker" in table:
        held_out = table["speaker"].str[1:].astype(int) % 3 == 0
    else:
        held_out = np.random.default_rng(0).permutation(len(table)) < 0.3 * len(table)
    table[~held_out].to_csv(folder / "train.csv", index=False)
    table[held_out].to_csv(folder / "test.csv", index=False)
    return folder / "train.csv", folder / "test.csv"


def fit_and_evaluate(fit: list, evaluate: list, measure: str, folder: Path) -> list[float]:
    def command(*words: object) -> str:
        with redirect_stdout(io.StringIO()) as output:
            if main(list(map(str, words))):
                raise SystemExit(f"labeldist {words[0]} failed")
        return output.getvalue()

    _, seconds = timed(lambda: command("fit", *fit, "-o", folder / "model.ldist"))
    found = json.loads(command("evaluate", folder / "model.ldist", *evaluate, "--json"))
    return [found["measures"][measure], found["baseline"][measure], seconds]


def process(*words: object) -> tuple[float, float]:
    """Run Python, and return its CPU seconds and, on Linux, its peak megabytes."""
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3
