"""The sweep's shapes of data, and a way to run one case with its time and memory capped."""

import math
import multiprocessing
import os
import resource
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import labeldist as ld
from benchmarks.harness import timed
from benchmarks.peers.exchange import peak_megabytes, resident_megabytes
from labeldist._math.simplex import softmax

CAP_SECONDS = 60
CAP_BYTES = 10 << 30
_TEST_ROWS = 20_000
_WORDS_A_ROW = 40


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    labels: int
    target: str
    is_sparse: bool = False

    def __str__(self) -> str:
        features = f"{self.features:,}{' sparse' * self.is_sparse}"
        return f"{self.rows:,} × {features}, {self.labels} labels, {self.target}"


@dataclass(frozen=True)
class Data:
    X: Any
    y: np.ndarray
    shares: np.ndarray
    """The training rows' annotations as distributions, for peers that take nothing else."""
    X_test: Any
    truth: np.ndarray


@lru_cache(1)
def generate(shape: Shape) -> Data:
    n = shape.rows + _TEST_ROWS
    made = ld.datasets.generate(
        n, 10 if shape.is_sparse else shape.features, shape.labels,
        shape="nonlinear", concentration=10 * shape.labels, random_state=1,
    )  # fmt: skip
    X, truth, rng = made.X, made.truth, np.random.default_rng(2)
    if shape.is_sparse:
        X = _words(n, shape.features, rng)
        truth = softmax(X @ rng.normal(size=(shape.features, shape.labels)))
    train = truth[: shape.rows]
    y = {
        "distribution": lambda: train,
        "counts": lambda: rng.multinomial(rng.integers(3, 30, len(train)), train),
        "scores": lambda: train * rng.uniform(1, 10, (len(train), 1)),
        "ranks": lambda: ld.targets.to_ranks(train),
        "binary": lambda: ld.targets.to_binary(train),
    }[shape.target]()
    shares = ld.targets.Annotations.parse(y, shape.target).expected
    return Data(X[: shape.rows], y, shares, X[shape.rows :], truth[shape.rows :])


def _words(n: int, vocabulary: int, rng: np.random.Generator) -> sparse.csr_array:
    """Return rows like texts: a few common words and many rare ones."""
    words = (vocabulary ** rng.random(n * _WORDS_A_ROW)).astype(np.int32) - 1
    rows = np.arange(n, dtype=np.int32).repeat(_WORDS_A_ROW)
    counts = sparse.csr_array((np.ones(len(words)), (rows, words)), (n, vocabulary))
    return counts.sqrt() / math.sqrt(_WORDS_A_ROW)


def seconds(work: Callable[[], Any]) -> float:
    """Return the CPU seconds of one call; of the best of several, if it is short."""
    first = timed(work)[1]
    return first if first > 0.2 else min(first, timed(work, 3 if first > 0.01 else 10)[1])


def capped(case: Callable[[], dict[str, Any]], cap: int = CAP_SECONDS) -> dict[str, Any]:
    """Run ``case`` in a fork (Linux). Return its figures and extra "MB", or else a "failure"."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        warnings.simplefilter("ignore")
        before = resident_megabytes()
        try:
            sender.send(case() | {"MB": round(peak_megabytes() - before)})
        except Exception as error:
            sender.send({"failure": f"{type(error).__name__}: {str(error)[:100]}"})

    process = context.Process(target=child)
    process.start()
    sender.close()
    try:
        # Watched from outside, since a CPU limit of its own would coarsen the child's clock.
        while not receiver.poll(0.2):
            if _cpu_seconds(process.pid) > cap:
                process.kill()
                return {"failure": f"> {cap}"}
        return receiver.recv()
    except EOFError:
        return {"failure": "crashed"}
    finally:
        process.join()


def _cpu_seconds(pid: int | None) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def short(value: float | str | None) -> str | None:
    """Show a time or a ratio to two digits, which is all that repeats."""
    if value is None or isinstance(value, str):
        return value
    return f"{float(f'{value:.2g}'):,g}"
