"""Learners that average or add up the distributions of like rows."""

import numpy as np

from labeldist._base.errors import check_number
from labeldist._base.types import Array, Matrix
from labeldist._math.graphs import nearest_neighbors
from labeldist._math.scaling import Scaling
from labeldist._math.simplex import SMALLEST_SHARE, normalize
from labeldist.models.base import DistributionModel
from labeldist.models.inputs import TrainingSet
from labeldist.published.registry import publish


@publish(
    "AA-kNN",
    aliases=("kNN",),
    family="neighbours",
    citation="Geng, Label Distribution Learning, TKDE 2016",
    summary="The mean distribution of the k nearest training rows.",
    departures="It mixes in 1e-10 of the training mean, so that KL stays finite; the paper has "
    "smoothing=0.",
)
class AAKNN(DistributionModel, stored_as="aa-knn"):
    """Averages the ``n_neighbors`` nearest rows by Euclidean distance; ties go to the earlier row.

    If all sample weights are whole numbers, each row counts as that many neighbours.
    """

    n_neighbors: int = 5
    smoothing: float = 1e-10
    standardize: bool | str = False

    def _fit(self, data: TrainingSet) -> None:
        check_number("n_neighbors", self.n_neighbors, 1, whole=True)
        check_number("smoothing", self.smoothing, 0, 1)
        whole = (data.sample_weight % 1 == 0).all()
        self.scaling_ = Scaling.fit(data.X, data.weight, self.standardize)
        self.points_ = self.scaling_.apply(data.X)
        self.shares_ = data.annotations.expected.copy()
        self.copies_ = data.sample_weight.copy() if whole else np.ones(len(data))
        self.weight_ = data.weight / self.copies_

    def _predict(self, X: Matrix) -> Array:
        found = nearest_neighbors(self.points_, self.n_neighbors, self.scaling_.apply(X))
        copies = self.copies_[found.index]
        taken = np.clip(self.n_neighbors - (np.cumsum(copies, axis=1) - copies), 0, copies)
        weights = normalize(taken * self.weight_[found.index])
        shares = found.graph(weights, len(self.shares_)) @ self.shares_
        return np.maximum(shares + self.smoothing * (self.mean_ - shares), SMALLEST_SHARE)
