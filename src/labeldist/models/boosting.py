"""Gradient boosting on the distributions themselves."""

from typing import Any

import numpy as np

from labeldist._base import progress
from labeldist._base.errors import check_number
from labeldist._base.types import Array, Matrix
from labeldist._math.simplex import SMALLEST_SHARE, softmax
from labeldist._math.trees import Trees
from labeldist.models.learner import Learner
from labeldist.models.lesson import Lesson
from labeldist.objectives.divergence import KullbackLeibler
from labeldist.solvers.boosting import BinnedRows, Booster

_ROWS_A_TREE = 0.7
_WORTHWHILE = 3e-4


class BoostedLDL(Learner, stored_as="boosted"):
    """softmax(sum of trees), grown by XGBoost to minimise KL, with one tree a round for all labels.

    One booster leaves out each fold. They stop together when the held-out KL stops falling, and
    the model is their mean.

    Parameters
    ----------
    max_rounds, learning_rate
        The most rounds, and the share of each Newton step that is taken.
    max_depth
        The trees' depth. "auto" gives 3 to 8, more with more rows.

    Attributes
    ----------
    n_rounds_, n_iter_
        The rounds that were kept, and those that were tried.
    """

    max_rounds: int = 500
    learning_rate: float = 0.1
    max_depth: int | str = "auto"

    def _check_settings(self) -> None:
        check_number("max_rounds", self.max_rounds, 1, whole=True)
        check_number("learning_rate", self.learning_rate, 1e-4, 1)
        if self.max_depth != "auto":
            check_number("max_depth", self.max_depth, 1, 16, whole=True)

    def describe(self) -> str:
        return f"{self.n_rounds_} rounds at rate {self.learning_rate:.2g}"

    def _learn(self, lesson: Lesson) -> Array:
        rng, truth, tested = self._rng(), lesson.truth, lesson.tested
        targets = KullbackLeibler().targets(lesson.data.annotations)
        rows = BinnedRows(lesson.tree_features[0], targets, usual_bins(len(lesson)))
        start = np.log(lesson.anchor)
        boosters = [
            Booster(rows, start, self._tree_settings(lesson) | {"seed": int(rng.integers(2**31))})
            for _ in range(lesson.n_folds)
        ]
        held = [np.flatnonzero(lesson.folds[tested] == fold) for fold in range(lesson.n_folds)]
        moves, base = np.zeros(truth.anchor.shape), np.log(truth.anchor)
        least, kept = np.inf, moves
        patience = max(5, round(1 / self.learning_rate))
        with progress.task("Boosting, round", self.max_rounds) as advance:
            for number in range(1, self.max_rounds + 1):
                self.n_iter_ = number
                for fold, (booster, places) in enumerate(zip(boosters, held, strict=True)):
                    drawn = (lesson.folds != fold) & (rng.random(len(lesson)) < _ROWS_A_TREE)
                    booster.step(lesson.weight * drawn)
                    moves[places] = booster.scores[tested[places]] - start
                loss = truth.judge(base + moves)[0]
                if loss < least * (1 - _WORTHWHILE) or number == 1:
                    least, kept, self.n_rounds_ = loss, moves.copy(), number
                advance()
                if number >= self.n_rounds_ + patience or lesson.is_late:
                    break
        sums = [booster.trees(self.n_rounds_) for booster in boosters]
        self.trees_ = Trees.join(sums, 1 / len(sums)).reading(lesson.tree_features[1])
        return _view(base + kept)

    def _tree_settings(self, lesson: Lesson) -> dict[str, Any]:
        row = float(np.mean(lesson.anchor * (1 - lesson.anchor)))  # a usual row's curvature
        q = len(lesson.tree_features[1])
        return {
            "multi_strategy": "multi_output_tree",
            "eta": self.learning_rate,
            "max_depth": usual_depth(len(lesson)) if self.max_depth == "auto" else self.max_depth,
            "colsample_bynode": min(1, max(0.3, 4 / q)),
            "reg_lambda": 10 * row,
            "min_child_weight": 3 * row,
        }

    def _views(self, X: Matrix) -> Array:
        return _view(np.log(self.anchor_) + self.trees_.predict(X))


def usual_depth(n_rows: int) -> int:
    return int(np.clip(round(np.log(n_rows / 6) / np.log(3)), 3, 8))


def usual_bins(n_rows: int) -> int:
    return int(np.clip(np.sqrt(n_rows) * 0.7, 16, 128))


def _view(scores: Array) -> Array:
    return np.maximum(softmax(scores), SMALLEST_SHARE)[None]
