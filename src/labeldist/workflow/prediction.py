"""Predictions for a file, as the table that ``labeldist predict`` writes."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from labeldist._base import progress
from labeldist._base.errors import InputError, listing
from labeldist._base.files import PathLike
from labeldist._base.types import TableLike
from labeldist.io import ReadOptions
from labeldist.metrics.scoring import final_model
from labeldist.models.ordered import expected_value, quantiles
from labeldist.workflow.reading import inputs_for, unlabelled_chunks
from labeldist.workflow.table_model import TableModel

_QUANTILES = {"q10": 0.1, "median": 0.5, "q90": 0.9}


def predict_file(
    model: Any,
    source: PathLike,
    options: ReadOptions | None = None,
    *,
    keep: Sequence[str] = (),
    coverage: float | None = None,
    ordered: bool = False,
    tell: Callable[[str], None] = warnings.warn,
) -> Iterator[pd.DataFrame]:
    """Yield the kept columns and the predictions, a chunk of rows at a time and in order.

    ``tell`` is given the reader's notes, such as that a row of totals was skipped.
    """
    ordered = ordered or getattr(final_model(model), "ordered", False)
    with progress.task("Predicting, chunk") as advance:
        for table in unlabelled_chunks(model, source, options or ReadOptions(), keep):
            for note in table.notes:
                tell(note)
            predicted = _predictions(model, inputs_for(model, table), coverage, ordered)
            yield with_kept(table.kept, predicted)
            advance()


def with_kept(kept: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """Put the kept columns first. One named like a predicted column gets the suffix _input."""
    if kept.shape[1]:
        clashes = {name: f"{name}_input" for name in kept.columns if name in predicted.columns}
        parts = [kept.rename(columns=clashes), predicted]
        predicted = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    if predicted.columns.has_duplicates:
        twice = listing(predicted.columns[predicted.columns.duplicated()])
        raise InputError(f"The output would have two columns called {twice}. Rename one.")
    return predicted


def describe_intervals(model: Any, coverage: float) -> str:
    """Say what the intervals promise, or refuse a model that has none."""
    if not isinstance(model, TableModel):
        raise InputError(
            "Intervals need a model from `labeldist fit`, or an ld.TableModel. "
            "For any other model, use ld.Conformal with held-out rows."
        )
    return model.region().describe(coverage)


def _predictions(
    model: Any, features: TableLike, coverage: float | None, ordered: bool
) -> pd.DataFrame:
    labels = final_model(model).labels_
    names = list(map(str, labels))
    if coverage is None:
        shares = np.asarray(model.predict(features))
        blocks = [shares]
    else:
        shares, lower, upper = model.predict_with_interval(features, coverage)
        blocks = [shares, np.stack([lower, upper], axis=2).reshape(len(shares), -1)]
        names += [f"{label}_{end}" for label in labels for end in ("low", "high")]
    if ordered:
        levels = list(_QUANTILES.values())
        blocks += [expected_value(shares, labels)[:, None], quantiles(shares, levels, labels)]
        names += ["expected", *_QUANTILES]
    return pd.DataFrame(np.hstack(blocks), columns=names)
