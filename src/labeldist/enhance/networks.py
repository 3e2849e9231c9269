"""The base of enhancers that are networks trained by Adam."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from labeldist._base import progress
from labeldist._base.errors import check_number
from labeldist._base.types import Array, Matrix
from labeldist._math.label_order import canonical_order
from labeldist.enhance.base import Enhancer
from labeldist.enhance.logical import Logical
from labeldist.objectives.chains import Chain, batches
from labeldist.solvers.adaptive import Adam


class NetworkEnhancer(Enhancer):
    """A subclass lists its networks, their loss on a batch, and how they give distributions.

    Parameters
    ----------
    hidden
        The units in the hidden layer of each network.
    learning_rate, batch_size, max_iter, min_epochs
        Adam takes ``max_iter`` steps, or ``min_epochs`` passes over the rows if that is more, and
        lowers its rate to 0 on the way.
    """

    hidden: int = 64
    learning_rate: float = 0.01
    batch_size: int = 256
    max_iter: int = 300
    min_epochs: int = 3

    _dtype: ClassVar[type] = np.float32
    _weights: ClassVar[tuple[str, ...]] = ()

    def _chain(self, n_features: int, n_labels: int) -> Chain:
        raise NotImplementedError

    def _loss(
        self, chain: Chain, point: Array, X: Matrix, L: Array, w: Array, rng: np.random.Generator
    ) -> tuple[float, Array]:
        """Return a batch's loss under the row weights ``w``, and its gradient."""
        raise NotImplementedError

    def _decode(self, chain: Chain, point: Array, X: Matrix, L: Array) -> Array:
        """Return the distributions of rows with the 0/1 vectors ``L``."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        for name in ("hidden", "batch_size", "max_iter"):
            check_number(name, getattr(self, name), 1, whole=True)
        check_number("min_epochs", self.min_epochs, whole=True)
        for name in ("learning_rate", *self._weights):
            check_number(name, getattr(self, name))

    def _fit(self, X: Matrix, logical: Logical, weight: Array) -> Array:
        self._check_settings()
        chain, rng = self._chain(X.shape[1], logical.level.shape[1]), self._rng()
        chain.check_size(type(self).__name__)
        self.total_weight_ = float(weight.sum())
        self.label_order_ = canonical_order(logical.mean)
        ordered, stream = self._ordered(logical), batches(X, weight, self.batch_size, rng)

        def objective(point: Array) -> tuple[float, Array]:
            rows, features, share = next(stream)
            marks = np.asfortranarray(ordered.draw(rows, rng), dtype=X.dtype)
            return self._loss(chain, point, features, marks, share, rng)

        steps = max(self.max_iter, self.min_epochs * -(-len(weight) // self.batch_size))
        solver = Adam(steps, self.learning_rate, anneal=True)
        with progress.task(f"Fitting {type(self).__name__}, step", steps) as advance:
            start = chain.initial(rng).astype(X.dtype)
            self.parameters_ = solver.minimize(objective, start, lambda _: advance()).parameters
        return self._shares(X, logical)

    def _shares(self, X: Matrix, logical: Logical) -> Array:
        chain, point = self._chain(X.shape[1], len(self.labels_)), self.parameters_.astype(float)
        ordered = self._ordered(logical)
        if not self._reads_labels:
            ordered = replace(ordered, level=np.zeros_like(ordered.level))  # one vector a row
        shares = ordered.average(lambda rows, L: self._decode(chain, point, X[rows], L))
        return shares[:, np.argsort(self.label_order_)]

    def _ordered(self, logical: Logical) -> Logical:
        return Logical(logical.level[:, self.label_order_], logical.rate[self.label_order_])
