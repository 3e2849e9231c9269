"""Run PyLDL's methods in their own environment, and read their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness import Options, run_peer


@dataclass(frozen=True)
class PeerRun:
    """Predictions and the CPU seconds of fit and predict together, or why there are none."""

    shares: np.ndarray | None = None
    seconds: float | None = None
    failure: str | None = None


def run_pyldl(
    options: Options,
    methods: Sequence[str],
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray | None = None,
    cap: float = 20,
    params: Mapping[str, Mapping[str, Any]] | None = None,
) -> dict[str, PeerRun]:
    """Run learners, or enhancers if there is no ``X_test``, for at most ``cap`` seconds each."""
    arrays = {"X": X, "y": y} | ({} if X_test is None else {"X_test": X_test})
    settings = {"methods": list(methods), "cap": cap, "params": params or {}}
    wall_limit = 20 * (cap + 10) * len(methods)
    results = run_peer(options, "pyldl_methods", arrays, wall_limit, **settings)
    if results is None:
        return dict.fromkeys(methods, PeerRun(failure="not run"))
    parts = ("shares", "seconds", "failure")
    return {name: PeerRun(*(results.get(f"{name}/{part}") for part in parts)) for name in methods}
