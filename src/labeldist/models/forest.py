"""Extremely randomised trees whose leaves hold distributions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from labeldist._base import progress
from labeldist._base.errors import check_choice, check_number
from labeldist._base.threads import map_blocks
from labeldist._base.types import Array, Matrix
from labeldist._math.simplex import normalize
from labeldist._math.trees import Trees
from labeldist.models.learner import Learner, leading_components, smoothed
from labeldist.models.lesson import Lesson, Truth

TREES_A_ROUND = 5
_LEAF_CELLS = 100_000
MOST_TRIED = 300


class ForestLDL(Learner, stored_as="forest"):
    """Extra trees. Each leaves out a fifth of the rows or groups, which sets the sharpness.

    Parameters
    ----------
    n_trees
        The number of trees, rounded up to a multiple of 5.
    min_samples_leaf
        The fewest rows in a leaf. "auto" alternates 1 and 2, and grows with large data so that a
        tree's leaves hold at most about 100,000 numbers.
    max_features
        The share of the features that each split tries. "auto" alternates 0.3 and 0.5, with at
        most 300 of sparse features.
    ordered
        Split on cumulative shares, so that a move to a near label counts less than a far one.
    """

    n_trees: int = 200
    min_samples_leaf: int | str = "auto"
    max_features: float | str = "auto"
    ordered: bool = False

    def _check_settings(self) -> None:
        check_number("n_trees", self.n_trees, 1, whole=True)
        check_choice("ordered", self.ordered, (False, True))
        if self.min_samples_leaf != "auto":
            check_number("min_samples_leaf", self.min_samples_leaf, 1, whole=True)
        if self.max_features != "auto":
            check_number("max_features", self.max_features, 0, 1)

    def describe(self) -> str:
        return f"{len(self.trees_.roots)} trees"

    def _learn(self, lesson: Lesson) -> Array:
        rng, nursery = self._rng(), _Nursery(lesson, self.ordered)
        trees: list[Trees] = []
        rounds = -(-self.n_trees // TREES_A_ROUND)
        halves = np.zeros((2, len(lesson.tested), len(self.labels_)))
        with progress.task("Growing trees, round", rounds) as advance:
            for number in range(rounds):
                settings = self._tree_settings(lesson, number % 2)
                n_sides = min(TREES_A_ROUND, lesson.units.max() + 1)
                side = (rng.permutation(lesson.units.max() + 1) % n_sides)[lesson.units]
                jobs = [
                    (side != i % n_sides, settings | {"random_state": int(rng.integers(2**31))})
                    for i in range(TREES_A_ROUND)
                ]
                for tree, places, predicted in map_blocks(nursery.grow, jobs):
                    trees.append(tree)
                    halves[number // 2 % 2, places] += predicted
                advance()
                if lesson.is_late:
                    break
        self.trees_ = Trees.join(trees, 1 / len(trees)).reading(lesson.tree_features[1])
        self.held_out_excess_ = _excess(halves, lesson.truth)
        return smoothed(normalize(halves.sum(axis=0)), lesson.truth.anchor)[None]

    def _tree_settings(self, lesson: Lesson, turn: int) -> dict[str, Any]:
        X, leaf = lesson.tree_features[0], self.min_samples_leaf
        q = X.shape[1]
        if leaf == "auto":
            leaf = least_leaf(len(lesson), len(self.labels_)) * (1 + turn)
        if self.max_features == "auto":
            tried = min((0.3, 0.5)[turn] * q, MOST_TRIED if sparse.issparse(X) else q)
        else:
            tried = float(self.max_features) * q
        return {"min_samples_leaf": int(leaf), "max_features": max(int(np.ceil(tried)), 1)}

    def _views(self, X: Matrix) -> Array:
        return smoothed(normalize(self.trees_.predict(X)), self.anchor_)[None]


def _excess(halves: Array, truth: Truth) -> float:
    """Return the KL that held-out predictions lose by averaging only a fifth of the trees.

    ``halves`` sums two sets of trees. What each loses beside their union measures that noise. It is
    measured in an even mix with the anchor, where, as in a blend, it counts by its weight squared.
    """
    sizes = halves.sum(axis=(1, 2))
    if not sizes.all():
        return 0.0
    first, second, both = (
        truth.loss((normalize(sums) + truth.anchor) / 2) for sums in (*halves, halves.sum(axis=0))
    )
    noisier = np.mean(sizes.sum() / sizes) - 1
    return float(4 * max((first + second) / 2 - both, 0) / noisier * (1 - 1 / TREES_A_ROUND))


def least_leaf(n_rows: int, n_labels: int) -> int:
    return max(1, round(n_rows * max(n_labels, 8) / _LEAF_CELLS))


@dataclass(frozen=True, eq=False)
class _Nursery:
    """The training rows in the forms that scikit-learn's trees read without a copy."""

    lesson: Lesson
    ordered: bool

    def grow(self, job: tuple[Array, dict[str, Any]]) -> tuple[Trees, Array, Array]:
        """Return a tree, the places of the tested rows that it left out, and its view of them."""
        (inside, settings), lesson = job, self.lesson
        by_row, by_column, targets = self._forms
        weight = lesson.weight * inside
        with config_context(skip_parameter_validation=True):
            tree = ExtraTreeRegressor(**settings).fit(by_column, targets, weight, False).tree_
        leaves = tree.apply(by_row)
        n = len(leaves)
        members = sparse.csc_array((weight, leaves, np.arange(n + 1)), (tree.node_count, n))
        values = normalize(members @ lesson.shares)
        places = np.flatnonzero(~inside[lesson.tested])
        parts = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
        return Trees.single(*parts, values), places, values[leaves[lesson.tested[places]]]

    @cached_property
    def _forms(self) -> tuple[Matrix, Matrix, Array]:
        X, shares = self.lesson.tree_features[0], self.lesson.shares
        targets = leading_components(np.cumsum(shares, axis=1) if self.ordered else shares)
        targets = np.ascontiguousarray(targets / (targets.std() or 1))
        if sparse.issparse(X):
            by_row = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
            return by_row, by_row.tocsc(), targets
        return X, np.asfortranarray(X), targets
