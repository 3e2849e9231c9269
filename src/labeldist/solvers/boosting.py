"""Newton boosting of a softmax under KL. XGBoost grows the trees, and they leave as arrays."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from labeldist._base.types import Array, Matrix
from labeldist._math.simplex import softmax
from labeldist._math.trees import Trees
from labeldist.objectives.divergence import KullbackLeibler

_LARGEST_STEP = 4.0


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """Single-precision features, binned once for any number of boosters, and their KL targets."""

    X: Matrix
    targets: tuple[Array, ...]
    n_bins: int

    @cached_property
    def matrix(self) -> Any:
        import xgboost

        X = sparse.csr_matrix(self.X) if sparse.issparse(self.X) else self.X
        return xgboost.QuantileDMatrix(X, self.targets[0], max_bin=self.n_bins)


class Booster:
    """Scores that start at ``start`` and gain trees; ``settings`` are XGBoost's."""

    def __init__(self, rows: BinnedRows, start: Array, settings: dict[str, Any]) -> None:
        import xgboost

        self._rows, self._start, self._rounds = rows, start.astype(np.float32), 0
        self._targets = [
            np.asfortranarray(part, np.float32 if part.dtype.kind == "f" else None)
            for part in rows.targets
        ]
        fixed = {"base_score": 0, "max_bin": rows.n_bins, "verbosity": 0}
        self._booster = xgboost.Booster(settings | fixed, [rows.matrix])
        self.scores = np.asfortranarray(np.tile(self._start, (rows.X.shape[0], 1)))

    def step(self, weight: Array) -> None:
        """Add one round. Rows of weight 0 shape no tree, yet their scores move with the rest."""
        gradient = KullbackLeibler().value_and_gradient(self.scores, *self._targets)[1]
        shares, column = softmax(self.scores), weight.astype(np.float32)[:, None]
        curvature = np.maximum(shares * (1 - shares), np.abs(gradient) / _LARGEST_STEP + 1e-6)
        matrix = self._rows.matrix
        self._booster.boost(matrix, self._rounds, grad=gradient * column, hess=curvature * column)
        self._rounds += 1
        gained = self._booster.predict(matrix, output_margin=True, training=True)
        np.add(gained, self._start, out=self.scores)

    def trees(self, n_rounds: int) -> Trees:
        """Return the sum of the first rounds, without the starting scores."""
        saved = json.loads(self._booster[:n_rounds].save_raw("json"))
        model = saved["learner"]["gradient_booster"]["model"]
        return Trees.join(list(map(self._read, model["trees"], model["tree_info"])))

    def _read(self, tree: dict[str, Any], label: int) -> Trees:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        limit = np.array(tree["split_conditions"], dtype=np.float32)
        values, is_leaf = np.zeros((len(left), len(self._start))), left < 0
        if "leaf_weights" in tree:  # a leaf's right child is then its place in this list
            values[is_leaf] = np.reshape(tree["leaf_weights"], (-1, values.shape[1]))[
                right[is_leaf]
            ]
        else:
            values[is_leaf, label] = limit[is_leaf]
        # XGBoost goes left below the limit, and gives a sparse matrix's zeros a way of their own.
        flips = sparse.issparse(self._rows.X) & (
            np.array(tree["default_left"], bool) != (limit > 0)
        )
        threshold = np.nextafter(limit, np.float32(-np.inf))
        return Trees.single(left, right, np.array(tree["split_indices"]), threshold, values, flips)
