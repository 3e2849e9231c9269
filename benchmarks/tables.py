"""Reading and writing tables beside pandas, and files past the limits under a memory cap."""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xlsxwriter

from benchmarks.harness import Options, print_table, timed
from labeldist.io import TableSpec, load_chunks, load_table, write_table

MEMORY_CAP = 1 << 30
VOTES = TableSpec(labels="label", layout="votes", item="item", annotator="annotator")


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as name:
        for case, measure in (("votes", votes), ("formats", formats), ("limits", limits)):
            if options.wants(case):
                measure(Path(name))


def votes(folder: Path) -> None:
    rng, path, rows = np.random.default_rng(0), folder / "votes.csv", []

    def by_hand() -> pd.DataFrame:
        return pd.read_csv(path).groupby(["item", "label"]).size().unstack(fill_value=0)

    for ids in ("numbers", "text"):
        for order in ("by item", "shuffled"):
            ours = {}
            for n in (100_000, 1_000_000):
                items = np.arange(n) // 5 if order == "by item" else rng.permutation(n) // 5
                table = pd.DataFrame({"item": items, "annotator": rng.integers(500, size=n)})
                table["label"] = rng.integers(1, 6, size=n)
                if ids == "text":
                    table = table.astype(str).radd(["item_", "worker_", "class_"])
                table.to_csv(path, index=False)
                _, ours[n] = timed(partial(load_table, path, VOTES), 5)
            _, read = timed(partial(pd.read_csv, path), 5)
            _, counted = timed(by_hand, 2)
            large = ours[1_000_000]
            rows.append([ids, order, large, large / read, large / counted, large / ours[100_000]])
    header = ["ids and labels", "order", "seconds", "/ read_csv", "/ read_csv + groupby"]
    print_table("1,000,000 votes, read and counted", [*header, "/ a tenth of the rows"], rows)


def formats(folder: Path) -> None:
    rng, rows = np.random.default_rng(0), []
    table = pd.DataFrame(rng.normal(size=(100_000, 20)).round(4)).add_prefix("x")
    table["kind"] = rng.choice(["red", "green", "blue"], len(table))
    table[["share_a", "share_b", "share_c"]] = rng.dirichlet(np.ones(3), len(table))
    spec = TableSpec(labels="share_*")
    peers = {
        "csv": (pd.read_csv, lambda frame, path: frame.to_csv(path, index=False)),
        "parquet": (pd.read_parquet, pd.DataFrame.to_parquet),
        "jsonl": (
            partial(pd.read_json, lines=True),
            partial(pd.DataFrame.to_json, orient="records", lines=True, double_precision=15),
        ),
        "xlsx": (partial(pd.read_excel, engine="calamine"), pd.DataFrame.to_excel),
    }
    for suffix, (read, write) in peers.items():
        frame = table[: {"xlsx": 5000, "jsonl": 20_000}.get(suffix, len(table))]
        path = folder / f"table.{suffix}"
        _, peer_writes = timed(partial(write, frame, path))
        _, writes = timed(partial(write_table, frame, path))
        _, peer_reads = timed(partial(read, path), 3)
        _, reads = timed(partial(load_table, path, spec), 3)
        _, in_chunks = timed(lambda path=path: sum(1 for _ in load_chunks(path, spec)), 3)
        ratios = [reads / peer_reads, in_chunks / peer_reads, writes / peer_writes]
        rows.append([suffix, len(frame), reads, *ratios])
    header = ["format", "rows", "seconds to load", "load / pandas", "in chunks", "write / pandas"]
    print_table("24 columns", header, rows)


def limits(folder: Path) -> None:
    def with_cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    rows = []
    for case, (name, flags) in _oversized(folder).items():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "labeldist", "convert", folder / name, *flags.split()]
        done = subprocess.run(command, capture_output=True, text=True, preexec_fn=with_cap)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        rows.append([case, done.returncode, "yes" if "limit" in done.stderr else "NO", seconds])
    header = ["file", "exit code", "names the limit", "seconds, start included"]
    print_table("Past the limits, with 1 GB of memory", header, rows)


def _oversized(folder: Path) -> dict[str, tuple[str, str]]:
    """Write the files, and return each one's name and flags."""
    (folder / "big.csv.gz").write_bytes(gzip.compress(b"1,0\n" * (1 << 22)) * 256)
    (folder / "line.csv").write_text("a,b\n" + "x" * (70 << 20))
    (folder / "wide.csv").write_text(",".join(f"c{at}" for at in range(1_000_000)))
    (folder / "ids.csv").write_text("i,y\n" + "".join(f"{at},l{at}\n" for at in range(200_000)))
    (folder / "deep.json").write_text("[" * 1_000_000)
    (folder / "keys.json").write_text(json.dumps([{f"k{at}": 1} for at in range(100_000)]))
    with (
        zipfile.ZipFile(folder / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines([bytes(1 << 20)] * 300)
    with xlsxwriter.Workbook(folder / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with (folder / "claims.npy").open("wb") as file:
        form = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 100)}
        np.lib.format.write_array_header_1_0(file, form)
    return {
        "gzip that unpacks to 4 GB": ("big.csv.gz", "--labels a"),
        "a line of 70 MB": ("line.csv", "--labels a"),
        "1,000,000 columns": ("wide.csv", "--labels c1"),
        "200,000 labels": ("ids.csv", "--labels y --item i"),
        "JSON 1,000,000 levels deep": ("deep.json", "--labels a"),
        "JSON with 100,000 rows, each with its own key": ("keys.json", "--labels k1"),
        "xlsx that unpacks to 300 MB": ("big.xlsx", "--labels a"),
        "xlsx with a cell in the far corner": ("far.xlsx", "--labels a"),
        ".npy that claims 800 GB": ("claims.npy", ""),
    }
