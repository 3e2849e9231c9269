"""The sweep's readers and writers, and its commands from process start."""

import compileall
import gc
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import arff as liac_arff
import numpy as np
import orjson
import pandas as pd
from python_calamine import CalamineWorkbook
from scipy import sparse
from scipy.io import arff, loadmat, savemat

import labeldist as ld
from benchmarks.harness import Options, print_table
from benchmarks.sweep_cases import Shape, capped, generate, seconds, short
from labeldist.io import TableSpec, load_table, write_table

ALL_DIGITS = Shape(10_000, 200, 10, "distribution")  # the others' features have four decimals
TABLES = [
    Shape(200, 10, 2, "counts"),
    Shape(1_000_000, 10, 2, "counts"),
    Shape(10_000, 30, 200, "counts"),
    Shape(200, 10_000, 10, "counts"),
    ALL_DIGITS,
]
SPARSE = Shape(5000, 100_000, 10, "binary", is_sparse=True)
MOST_CELLS = {"jsonl": 2_500_000, "arff": 2_500_000, "xlsx": 200_000}


def _write_arff(frame: pd.DataFrame, path: Path) -> None:
    header = "".join(f"@attribute {name} numeric\n" for name in frame)
    path.write_text(f"@relation r\n{header}@data\n{frame.to_csv(header=False, index=False)}")


def _write_sparse(path: Path) -> None:
    savemat(path, {"features": generate(SPARSE).X, "labels": generate(SPARSE).y})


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
    X = data.X if shape == ALL_DIGITS else data.X.round(4)
    parts = pd.DataFrame(X).add_prefix("x"), pd.DataFrame(data.y).add_prefix("y")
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
    _beside_hand_made(options)


def _file(shape: Shape, path: Path) -> dict[str, float]:
    suffix, found = path.suffix[1:], {}
    if shape.is_sparse:
        _write_sparse(path)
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


def _write_label_studio(path: Path) -> None:
    rng = np.random.default_rng(0)

    def annotation(by: int, choice: int) -> dict[str, Any]:
        result = {"type": "choices", "from_name": "mood", "to_name": "text"}
        result["value"] = {"choices": [f"mood {choice}"]}
        return {"completed_by": by, "was_cancelled": False, "lead_time": 2.5, "result": [result]}

    tasks = [
        {
            "id": at,
            "data": {"text": f"text {at}"},
            "annotations": [annotation(*one) for one in enumerate(row)],
        }
        for at, row in enumerate(rng.integers(6, size=(20_000, 5)).tolist())
    ]
    path.write_bytes(orjson.dumps(tasks))


def _read_label_studio(path: Path) -> Any:
    tasks = orjson.loads(path.read_bytes())
    votes = [
        (at, choice)
        for at, task in enumerate(tasks)
        for one in task["annotations"]
        if not one["was_cancelled"]
        for result in one["result"]
        for choice in result["value"]["choices"]
    ]
    counts = pd.DataFrame(votes).value_counts().unstack(fill_value=0)
    return pd.DataFrame([task["data"] for task in tasks]), counts


def _write_preflib(path: Path) -> None:
    rng = np.random.default_rng(0)
    names = [f"# ALTERNATIVE NAME {at}: item {at}\n" for at in range(1, 21)]
    orders = (rng.permutation(20)[: rng.integers(3, 18)] + 1 for _ in range(100_000))
    path.write_text("".join(names + [f"1: {','.join(map(str, order))}\n" for order in orders]))


def _read_preflib(path: Path) -> Any:
    """This takes no ties."""
    lines = [line.split(": ") for line in path.read_text().splitlines() if line[0] != "#"]
    lengths = np.array([order.count(",") + 1 for _, order in lines])
    items = np.fromstring(",".join(order for _, order in lines), int, sep=",") - 1
    ranks, rows = np.full((len(lines), 20), np.nan), np.repeat(np.arange(len(lines)), lengths)
    ranks[rows, items] = np.arange(len(items)) - (np.cumsum(lengths) - lengths)[rows] + 1
    return ranks, [int(voters) for voters, _ in lines]


def _write_workbook(path: Path) -> None:
    write_table(as_table(Shape(50_000, 15, 5, "counts")), path)


def _read_workbook(path: Path) -> Any:
    names, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    return pd.DataFrame(np.array(rows), columns=names)


def _write_sparse_arff(path: Path) -> None:
    data = generate(Shape(10_000, 20_000, 10, "binary", is_sparse=True))
    cells = sparse.hstack([data.X, data.y], format="lil")
    kinds = ["numeric"] * 20_000 + ["{0,1}"] * 10
    lines = [
        "@relation 'r -C -10'",
        *(f"@attribute a{at} {k}" for at, k in enumerate(kinds)),
        "@data",
    ]
    for row in zip(cells.rows, cells.data, strict=True):
        lines.append(
            "{" + ",".join(f"{at} {value:g}" for at, value in zip(*row, strict=True)) + "}"
        )
    path.write_text("\n".join(lines))


def _read_sparse_arff(path: Path) -> Any:
    with path.open() as text:
        return liac_arff.load(text, encode_nominal=True, return_type=liac_arff.COO)


HAND_MADE = {
    "Label Studio, 20,000 tasks with 5 answers": ("json", _write_label_studio, _read_label_studio),
    "PrefLib, 100,000 orders of up to 20": ("soi", _write_preflib, _read_preflib),
    "xlsx, 50,000 × 20": ("xlsx", _write_workbook, _read_workbook),
    "sparse ARFF, 10,000 × 20,000": ("arff", _write_sparse_arff, _read_sparse_arff),
}


def _beside_hand_made(options: Options) -> None:
    def case(path: Path, write: Callable[[Path], None], peer: Callable[[Path], Any]) -> Any:
        write(path)
        spec = TableSpec(labels="y*", target="counts") if path.suffix == ".xlsx" else None
        load_table(path, spec)
        own = seconds(partial(load_table, path, spec))
        gc.disable()  # which more than doubles the speed of parsing JSON; the fork ends here
        return {"read": 1e3 * own, "/read": own / seconds(partial(peer, path))}

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (suffix, *ways) in HAND_MADE.items():
            if options.wants(f"files by hand: {name}"):
                found = capped(partial(case, Path(folder) / f"table.{suffix}", *ways), 30)
                own = found.get("failure") or short(found["read"])
                rows.append([name, own, short(found.get("/read"))])
    if rows:
        print_table("Other files", ["file", "read, ms", "÷ by hand"], rows)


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
    "fit sparse.mat --target binary --model maxent --set alpha=0.001 -o sparse.ldist",
    "predict sparse.ldist sparse.mat",
    "report sparse.ldist sparse.mat -o report.html",
    "suggest sparse.ldist sparse.mat",
    "suggest sparse.ldist sparse.mat --wrong",
    "enhance sparse.mat --target binary",
    "compare sparse.mat --target binary --models maxent(alpha=0.001) --repeats 3",
    f"fit large.csv {LABELS} --model maxent -o large.ldist",
    "evaluate model.ldist test.csv",
    "evaluate model.ldist large.csv",
    "report model.ldist test.csv -o report.html",
    "report model.ldist large.csv -o report.html",
    "suggest model.ldist test.csv",
    "suggest model.ldist large.csv --annotated train.csv",
    "suggest model.ldist train.csv --wrong",
    "suggest large.ldist large.csv --wrong",
    "enhance tags.csv --labels y* --target binary",
    f"compare train.csv {LABELS} --models maxent,AA-kNN --repeats 3",
    "reproduce wang-geng-2019 --data sets",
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
        _write_sparse(folder / "sparse.mat")
        (folder / "sets").mkdir()  # generated rows, with the name and shape of one standard set
        ONLY_READ["mat"](as_table(Shape(213, 243, 6, "distribution")), folder / "sets/SJAFFE.mat")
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
