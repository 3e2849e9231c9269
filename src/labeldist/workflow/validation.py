"""Cross-validation of a whole fit, with the handling of columns and all tuning inside each fold."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labeldist import metrics
from labeldist._base import progress
from labeldist._base.errors import InputError
from labeldist._base.storable import storable
from labeldist._base.types import Array
from labeldist.models.folds import splits
from labeldist.models.inputs import TrainingSet
from labeldist.targets.annotations import Annotations
from labeldist.uncertainty import FoldRegion

_MAX_ROWS = 125_000
_ROWS_TO_SCORE = 1000
_ROWS_TO_CALIBRATE = 300
_ENOUGH_GROUPS = 50

Split = tuple[Array, Array]


@storable("validation")
@dataclass(frozen=True, eq=False)
class Validation:
    """Scores on rows that the scored models never saw, beside those of their training mean.

    ``gain`` is the model's lead by the deciding ``measure``, and ``gain_error`` its standard error.
    ``n_trained`` is the mean number of rows that a fold's model learned from.
    """

    measures: dict[str, float]
    baseline: dict[str, float]
    measure: str
    gain: float
    gain_error: float
    n_rows: int
    n_folds: int
    n_trained: int


def choose_folds(data: TrainingSet, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """Return the first folds that hold out enough rows. More would tell little."""
    rows = np.arange(len(data))
    if len(data) > _MAX_ROWS:
        rows = np.sort(rng.choice(rows, _MAX_ROWS, replace=False))
        data = data.take(rows)
    folds = splits(data, n_folds, rng)
    needed = _folds_needed([test for _, test in folds], data.groups, _ROWS_TO_SCORE)
    return [(rows[train], rows[test]) for train, test in folds[:needed]]


def _folds_needed(tests: Sequence[Array], groups: Array | None, enough_rows: int) -> int:
    rows = np.cumsum([len(test) for test in tests])
    units = rows if groups is None else np.cumsum([len(np.unique(groups[test])) for test in tests])
    return 1 + int(np.sum((rows < enough_rows) | (units < _ENOUGH_GROUPS)))


def cross_validate(
    data: TrainingSet,
    folds: Sequence[Split],
    fit: Callable[[Array], Any],
    predict: Callable[[Any, Array], Array],
    ordered: bool,
) -> tuple[Validation, FoldRegion]:
    """Call ``fit(rows)`` and ``predict(model, rows)`` on each fold, and judge the results."""
    models, predictions = [], []
    with progress.task("Cross-validating", len(folds)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit on all rows has given those that matter
        for train, test in folds:
            models.append(fit(train))
            predictions.append(predict(models[-1], test))
            advance()
    tests = [test for _, test in folds]
    groups = data.groups if data.groups is not None and np.ptp(data.groups) else None
    rows = np.concatenate(tests)
    truth, weight = data.annotations.take(rows), data.sample_weight[rows]
    predicted = np.concatenate(predictions)
    means = np.repeat([model.mean_ for model in models], list(map(len, tests)), axis=0)

    validation = Validation(
        scores(truth, predicted, weight, ordered=ordered),
        scores(truth, means, weight, ordered=ordered),
        *lead(truth, predicted, means, weight, None if groups is None else groups[rows]),
        len(rows),
        len(folds),
        round(np.mean([model.n_rows_ for model in models])),
    )
    # The region stores its folds' models. Linear ones are small, but a forest takes megabytes.
    is_linear = hasattr(models[0].model_, "coef_")
    kept = slice(None if is_linear else _folds_needed(tests, groups, _ROWS_TO_CALIBRATE))
    region = FoldRegion.build(
        models[kept], tests[kept], predictions[kept], data.annotations, groups
    )
    return validation, region


def scores(
    truth: Annotations, predicted: Array, weight: Array | None, *, ordered: bool
) -> dict[str, float]:
    """Return the target's main measures, and for ordered labels the earth mover's distance."""
    found = metrics.evaluate(truth, predicted, sample_weight=weight)
    if ordered and "kl" in found:
        found["earth_movers"] = metrics.get("earth_movers").of(truth, predicted, weight)
    return found


def lead(
    truth: Annotations, predicted: Array, baseline: Array, weight: Array, groups: Array | None
) -> tuple[str, float, float]:
    """Return the deciding measure, the lead over ``baseline`` and that lead's standard error.

    ``groups`` holds codes from 0; only groups are then taken to be independent.
    """
    measure = metrics.get(metrics.default_measure(truth).name)
    gains = measure.rows(truth, predicted) - measure.rows(truth, baseline)
    judged = ~np.isnan(gains) & (weight > 0)
    if not judged.any():
        raise InputError(
            f"No held-out row sets one label above another, which {measure.name} needs."
        )
    gains = gains[judged] * (1 if measure.greater_is_better else -1)
    share = weight[judged] / weight[judged].sum()
    units = np.arange(len(gains)) if groups is None else groups[judged]
    n_units, gain = len(np.unique(units)), float(share @ gains)
    if n_units < 2:
        return measure.name, gain, math.nan
    totals = np.bincount(units, share * (gains - gain))
    return measure.name, gain, math.sqrt(totals @ totals * n_units / (n_units - 1))
