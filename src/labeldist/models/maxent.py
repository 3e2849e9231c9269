"""Softmax regression on label distributions."""

import numpy as np

from labeldist._base.types import Array, Tensor
from labeldist._math.simplex import softmax
from labeldist.models.inputs import TrainingSet
from labeldist.models.penalized import PenalizedLinearModel, Problem
from labeldist.objectives.divergence import KullbackLeibler
from labeldist.objectives.linear import Linear
from labeldist.objectives.objective import Block, Layout


class MaxEnt(PenalizedLinearModel, stored_as="maxent"):
    """The maximum-entropy model: softmax(XW + b), fitted to mean KL + alpha·‖W‖².

    Parameters
    ----------
    target, unranked, ties, missing, vote_weight
        How to read ``y``; see the manual's page on targets.
    alpha
        The strength of the penalty. "auto" chooses it by cross-validation on the training rows.
    standardize
        "auto" makes the fit independent of the features' units. True divides every column by its
        deviation, rare ones too. False uses the features as given.
    cv
        The number of folds for ``alpha="auto"``, a scikit-learn splitter or a list of splits.
    max_iter, tol
        The solver stops when a step promises less than ``tol`` times the objective.
    device
        "cpu", or "cuda" to fit on a GPU.
    random_state
        The seed of the folds.

    Attributes
    ----------
    coef_, intercept_
        W (features × labels) and b, in the units of ``X``.
    alpha_, loss_, n_iter_
        The penalty's strength, the objective reached and the solver's steps.
    """

    def _blocks(self, data: TrainingSet, layout: Layout) -> list[Block]:
        loss = KullbackLeibler()
        weight = data.weight / data.weight.sum()
        return layout.blocks(data.X, weight, loss, loss.targets(data.annotations))

    def _start(self, problem: Problem, alpha: float) -> Tensor:
        log_mean = np.log(np.maximum(self.mean_, 1e-7))
        return Linear(problem.data.X.shape[1], len(log_mean)).initial(log_mean - log_mean.mean())

    def _curvature(self, scores: Array, weight: Array) -> Array:
        return KullbackLeibler().curvature(scores, weight)

    def _shares(self, scores: Array) -> Array:
        return softmax(scores)
