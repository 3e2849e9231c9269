"""How a peer's script, in its own environment, takes its input and returns its results."""

import json
import re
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
    """Return this process's peak resident memory since the last call (Linux)."""
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def resident_megabytes():
    peak_megabytes()
    return peak_megabytes()
