"""How a peer's script, in its own environment, takes its input and returns its results."""

import json
import resource
import sys
from pathlib import Path

import numpy as np


def receive():
    """Return the arrays and the settings."""
    folder = Path(sys.argv[1])
    with np.load(folder / "in.npz") as arrays:
        return dict(arrays), json.loads((folder / "settings.json").read_text())


def send(**results):
    np.savez(Path(sys.argv[1]) / "out.npz", **results)


def peak_megabytes():
    """Return this process's peak resident memory so far (Linux)."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
