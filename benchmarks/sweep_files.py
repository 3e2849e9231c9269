"""The sweep's readers and writers, and its commands from process start."""

import compileall
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import arff, loadmat, savemat

import labeldist as ld
from benchmarks.harness import Options, print_table
from benchmarks.sweep_cases import Shape, capped, generate, seconds, short
from labeldist.io import TableSpec, load_table, write_table

TABLES = [
    Shape(200, 10, 2, "counts"),
    Shape(1_000_000, 10, 2, "counts"),
    Shape(10_000, 30, 200, "counts"),
    Shape(200, 10_000, 10, "counts"),
]
SPARSE = Shape(5000, 100_000, 10, "binary", is_sparse=True)
MOST_CELLS = {"jsonl": 2_500_000, "arff": 2_500_000, "xlsx": 200_000}


def _write_arff(frame: pd.DataFrame, path: Path) -> None:
    header = "".join(f"@attribute {name} numeric\n" for name in frame)
    path.write_text(f"@relation r\n{header}@data\n{frame.to_csv(header=False, index=False)}")


def _matrices(frame: pd.DataFrame) -> dict[str, Any]:
    return {"features": frame.filter(like="x").values, "labels": frame.filter(like="y").values}


PEER_READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "jsonl": partial(pd.read_json, lines=True, precise_float=True),
    "xlsx": partial(pd.read_excel, engine="calamine"),
    "arff": arff.loadarff,
    "mat": loadmat,
    "npz": lambda path: dict(np.load(path)),
}
PEER_WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True, double_precision=15),
    "xlsx": pd.DataFrame.to_excel,
}
ONLY_READ = {
    "arff": _write_arff,
    "mat": lambda frame, path: savemat(path, _matrices(frame)),
    "npz": lambda frame, path: np.savez(path, **_matrices(frame)),
}


def as_table(shape: Shape) -> pd.DataFrame:
    data = generate(shape)
    parts = pd.DataFrame(data.X.round(4)).add_prefix("x"), pd.DataFrame(data.y).add_prefix("y")
    return pd.concat(parts, axis=1)


def files(options: Options) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for shape in [*TABLES, SPARSE]:
            suffixes = ["mat"] if shape.is_sparse else PEER_READERS
            for suffix in suffixes:
                cells = shape.rows * (shape.features + shape.labels)
                if cells > MOST_CELLS.get(suffix, cells):
                    continue
                if options.wants(f"files {suffix}: {shape}"):
                    generate(shape)
                    found = capped(partial(_file, shape, Path(folder) / f"table.{suffix}"), 30)
                    figures = (
                        short(found.get(key)) for key in ("read", "/read", "write", "/write")
                    )
                    rows.append([shape, suffix, found.get("failure") or next(figures), *figures])
    if rows:
        header = ["table", "format", "read, ms", "÷ peer", "write, ms", "÷ peer"]
        print_table("Files", header, rows)


def _file(shape: Shape, path: Path) -> dict[str, float]:
    suffix, found = path.suffix[1:], {}
    if shape.is_sparse:
        savemat(path, {"features": generate(shape).X, "labels": generate(shape).y})
    elif suffix in ONLY_READ:
        ONLY_READ[suffix](as_table(shape), path)
    else:
        frame = as_table(shape)
        peer = seconds(partial(PEER_WRITERS[suffix], frame, path))
        own = seconds(partial(write_table, frame, path))
        found = {"write": 1e3 * own, "/write": own / peer}
    spec = TableSpec(labels=() if suffix in ("mat", "npz") else "y*", target=shape.target)
    load_table(path, spec)  # the first call pays for imports and for memory that the peer reuses
    own = seconds(partial(load_table, path, spec))
    return found | {"read": 1e3 * own, "/read": own / seconds(partial(PEER_READERS[suffix], path))}


LABELS = "--labels y* --target counts"
COMMANDS = [
    "--help",
    "fit --help",
    "methods",
    "plan --n-labels 10",
    "inspect train.csv",
    f"convert train.csv {LABELS} -o out.parquet",
    f"fit train.csv {LABELS} -o auto.ldist",
    f"fit train.csv {LABELS} --model dram -o model.ldist",
    f"fit train.csv {LABELS} --model maxent -o model.ldist",
    "predict model.ldist test.csv",
    "predict model.ldist test.csv --coverage 0.9",
    "predict auto.ldist test.csv",
    "predict model.ldist large.csv",
    f"fit large.csv {LABELS} --model maxent -o large.ldist",
    "evaluate model.ldist test.csv",
    "evaluate model.ldist large.csv",
    "report model.ldist test.csv -o report.html",
    "suggest model.ldist test.csv",
    "enhance tags.csv --labels y* --target binary",
    f"compare train.csv {LABELS} --models maxent,AA-kNN --repeats 3",
    "demo -o demo",
]
IMPORTS = ["pass", "import labeldist", "import pandas", "import pandas, sklearn.base"]


def commands(options: Options) -> None:
    if not options.wants("commands"):
        return
    compileall.compile_dir(Path(ld.__file__).parent, quiet=1)  # as installing it does
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), as_table(Shape(300_000, 10, 10, "counts"))
        parts = {"train": table[:1000], "test": table[1000:2000], "large": table[2000:]}
        for part, frame in (parts | {"tags": as_table(Shape(1000, 10, 10, "binary"))}).items():
            write_table(frame, folder / f"{part}.csv")
        rows = [[f"`python -c '{code}'`", _process(folder, "-c", code)] for code in IMPORTS]
        for words in COMMANDS:
            shown = words.replace(f" {LABELS}", "").partition(" -o ")[0]
            rows.append([f"`{shown}`", _process(folder, "-m", "labeldist", *words.split())])
    print_table("From process start", ["command", "seconds"], rows)


def _process(folder: Path, *words: str) -> str | None:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    return f"fails: {done.stderr.strip()[-200:]}" if done.returncode else short(spent() - before)
