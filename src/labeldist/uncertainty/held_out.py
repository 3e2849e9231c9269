"""Held-out rows with their predictions, and the independent units that they form."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labeldist._base.errors import InputError
from labeldist._base.types import Array, TableLike
from labeldist.metrics.scoring import final_model, truth_and_predictions
from labeldist.models.inputs import check_groups
from labeldist.targets.annotations import Annotations


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Annotations, predictions and group codes from 0. A unit is a group, or else a row."""

    truth: Annotations
    predicted: Array
    groups: Array | None = None

    @classmethod
    def of(cls, truth: Annotations, predicted: Array, groups: TableLike = None) -> "HeldOut":
        """Keep the rows that have an annotation."""
        if not truth.usable.any():
            raise InputError(
                f"None of the {len(truth)} held-out rows has an annotation. Give rows with votes, "
                "shares or relevant labels."
            )
        return cls(truth, predicted, check_groups(groups, len(truth))).where(truth.usable)

    @classmethod
    def predict(
        cls,
        model: Any,
        X: TableLike,
        y: TableLike,
        groups: TableLike,
        target: str | None,
        row_target: TableLike,
    ) -> "HeldOut":
        if np.shape(X)[:1] == (0,):
            raise InputError(
                "The held-out set is empty. Give annotated rows that played no part in fitting or "
                "choosing the model."
            )
        rows = cls.of(*truth_and_predictions(model, X, y, target, row_target), groups)
        if rows.look_like_training_rows(final_model(model)):
            warnings.warn(
                "These look like the model's training rows: their number and their mean are the "
                "same. The guarantee holds only for rows that played no part in the fit.",
                stacklevel=3,
            )
        return rows

    def where(self, kept: Array) -> "HeldOut":
        if kept.all():
            return self
        groups = (
            None if self.groups is None else np.unique(self.groups[kept], return_inverse=True)[1]
        )
        return HeldOut(self.truth.take(kept), self.predicted[kept], groups)

    def thinned(self, n_rows: int) -> "HeldOut":
        """Keep random units with about ``n_rows`` rows in all, but no fewer than 1,000 units."""
        wanted = max(1000, self.n_units * n_rows // len(self.truth))
        if wanted >= self.n_units:
            return self
        chosen = np.zeros(self.n_units, bool)
        chosen[np.random.default_rng(0).choice(self.n_units, wanted, replace=False)] = True
        return self.where(chosen if self.groups is None else chosen[self.groups])

    @cached_property
    def n_units(self) -> int:
        return len(self.truth) if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def weights(self) -> Array | None:
        """Row weights that give each group a total of 1; None without groups."""
        return None if self.groups is None else 1 / np.bincount(self.groups)[self.groups]

    def unit_means(self, values: Array) -> Array:
        if self.groups is None:
            return values
        return np.bincount(self.groups, values) / np.bincount(self.groups)

    def look_like_training_rows(self, model: Any) -> bool:
        """Tell whether these are exactly the rows that ``model`` was fitted on."""
        if getattr(model, "n_rows_", None) != len(self.truth):
            return False
        # Targets that take few values can have the same mean by chance.
        varied = len(np.unique(self.truth.stated_shares[:1000], axis=0)) >= 50
        return varied and np.allclose(self.truth.mean(), model.mean_, rtol=1e-11, atol=0)


def observed(truth: Annotations, behind_votes: bool = False) -> str:
    """Name what the rows show, which is all that a guarantee on them is about."""
    shown = []
    if (votes := truth.votes[truth.votes > 0]).size and not behind_votes:
        least, most = votes.min(), votes.max()
        amount = f"{least:,.0f}" if least == most else f"{least:,.0f} to {most:,.0f}"
        shown.append(f"the frequencies of {amount} vote{'s' * int(most > 1)}")
    if behind_votes or {"distribution", "scores"} & set(truth.kinds):
        shown.append("the true shares")
    if "ranks" in truth.kinds:
        shown.append("all shares that a ranking allows")
    if "binary" in truth.kinds:
        shown.append("all shares that are 0 on the unmarked labels")
    return " or ".join(shown)
