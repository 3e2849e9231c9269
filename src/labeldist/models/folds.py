"""Folds for tuning inside the training rows."""

import numbers
from typing import Any

import numpy as np
import pandas as pd

from labeldist._base.errors import InputError, check_number
from labeldist._base.types import Array
from labeldist.models.inputs import TrainingSet


def fold_numbers(units: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Deal rows into folds, keeping those with the same code in ``units`` together.

    With fewer units than ``n_folds``, each unit is a fold.
    """
    codes = pd.factorize(units)[0]
    return (rng.permutation(codes.max() + 1) % n_folds)[codes]


def splits(data: TrainingSet, cv: Any, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Return (training, held-out) rows. The list is empty if the rows cannot be split.

    ``cv`` is a number of folds, which respect the groups, a scikit-learn splitter, or a list of
    splits of the caller's rows.
    """
    if isinstance(cv, numbers.Number):
        check_number("cv", cv, 2, whole=True)
        grouped = data.groups is not None and np.ptp(data.groups) > 0
        folds = fold_numbers(data.groups if grouped else data.copy_ids, cv, rng)  # type: ignore[arg-type]
        found = [(folds != fold, folds == fold) for fold in range(folds.max() + 1)]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        rows = np.arange(len(data))
        parts = cv.split(rows, groups=data.groups)
        found = [(np.isin(rows, train), np.isin(rows, test)) for train, test in parts]
    elif isinstance(cv, list | tuple):
        rows = data.caller_rows
        found = [(np.isin(rows, train), np.isin(rows, test)) for train, test in cv]
    else:
        raise InputError(f"cv={cv!r} must be a number of folds, a splitter or a list of splits.")
    return [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in found if a.any() and b.any()]
