"""How good a model is on a table of held-out rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from labeldist import metrics
from labeldist._base.frames import check_weights
from labeldist._base.types import Array
from labeldist.io import Table
from labeldist.metrics.scoring import final_model
from labeldist.models.inputs import check_groups
from labeldist.targets.annotations import Annotations
from labeldist.theory import estimate_noise_floor
from labeldist.uncertainty import Certificate, certify_measures
from labeldist.uncertainty.held_out import HeldOut
from labeldist.uncertainty.levels import check_level
from labeldist.workflow.reading import inputs_for, spec_of
from labeldist.workflow.table_model import TableModel
from labeldist.workflow.validation import lead, scores


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Measures by name for the model and for its training mean.

    ``bounds`` is empty where none can be given, and ``refusal`` then says why. ``noise_floor`` is
    what the true shares themselves would score against so few votes; it is empty without votes.
    ``gain`` is the model's lead by the deciding ``measure``, and ``gain_error`` its standard error.
    """

    truth: Annotations
    predictions: Array
    measures: dict[str, float]
    baseline: dict[str, float]
    bounds: dict[str, Certificate]
    refusal: str | None
    noise_floor: dict[str, float]
    measure: str
    gain: float
    gain_error: float

    @property
    def n_rows(self) -> int:
        """The rows that have an annotation."""
        return int(self.truth.usable.sum())

    def as_dict(self) -> dict[str, Any]:
        """Return what ``labeldist evaluate --json`` prints."""
        fields = ("bound", "side", "confidence", "form", "against", "vacuous")
        return {
            "rows": self.n_rows,
            "measures": self.measures,
            "baseline": self.baseline,
            "bounds": {
                name: {field: getattr(certificate, field) for field in fields}
                for name, certificate in self.bounds.items()
            },
            "bounds_refused": self.refusal,
            "noise_floor": self.noise_floor,
        }


def evaluate(
    model: Any,
    table: Table,
    *,
    measures: Sequence[str] = (),
    confidence: float = 0.95,
    weighted: bool = False,
    held_out: bool = False,
) -> Evaluation:
    """Judge ``model`` on a table from ``read_for``, by its main measures and those named.

    ``held_out`` vouches for the rows, where the model keeps no record of its training rows.
    """
    check_level("confidence", confidence)
    final = copy(final_model(model)).set_params(**table.settings)
    truth = final.annotations(table.labels, row_target=table.row_targets)
    predicted = np.asarray(model.predict(inputs_for(model, table)))
    weights = check_weights(table.weights if weighted else None, len(truth))

    def judge(shares: Array) -> dict[str, float]:
        found = scores(truth, shares, weights, ordered=getattr(final, "ordered", False))
        return found | metrics.evaluate(truth, shares, measures=measures, sample_weight=weights)

    means = np.tile(final.mean_, (len(truth), 1))
    found, baseline = judge(predicted), judge(means)
    refusal = _seen(model, table, truth, predicted, held_out) or _unfit(model, table, weighted)
    bounds = {}
    if refusal is None:
        bounds = certify_measures(
            truth, predicted, found, confidence=confidence, groups=table.groups
        )
    floor = estimate_noise_floor(truth, found, sample_weight=weights)
    gain = lead(truth, predicted, means, weights, check_groups(table.groups, len(truth)))
    return Evaluation(truth, predicted, found, baseline, bounds, refusal, floor, *gain)


def _seen(
    model: Any, table: Table, truth: Annotations, predicted: Array, held_out: bool
) -> str | None:
    """Say why the rows may not be new to the model."""
    if isinstance(model, TableModel):
        overlap = model.overlap(inputs_for(model, table), truth, table.groups)
        return overlap and f"{overlap}, so these figures flatter it"
    if not held_out:
        return "only a model from `labeldist fit` or a TableModel knows its own training rows"
    if HeldOut.of(truth, predicted).look_like_training_rows(final_model(model)):
        return "these look like the model's training rows, so these figures flatter it"
    return None


def _unfit(model: Any, table: Table, weighted: bool) -> str | None:
    """Say why new rows cannot give a bound."""
    if weighted:
        return "they hold for rows of equal weight only"
    group = spec_of(model).group
    if group and table.groups is None:
        return f"the file lacks the column {group!r}, and only its groups are independent"
    return None
