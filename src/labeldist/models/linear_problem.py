"""A penalised linear fit, ready to solve at any strength of the penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from labeldist._base import progress
from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import to_device, to_numpy
from labeldist.models.inputs import TrainingSet
from labeldist.objectives.linear import Linear, linear_scores
from labeldist.objectives.objective import Block, DataTerm, Layout, Objective, Ridge
from labeldist.solvers.kronecker import FeatureSpectrum
from labeldist.solvers.lbfgs import LBFGS, Solution

_PATH_LENGTH = 26
_ENOUGH_HELD_OUT_CELLS = 20_000


class Head(Protocol):
    """What a model makes of linear scores: a loss for each row, and a prediction."""

    @property
    def penalty_factors(self) -> Array:
        """Each score's multiple of alpha."""

    @property
    def needs_double(self) -> bool:
        """Whether single precision would spoil the loss."""

    def row_weight(self, data: TrainingSet) -> Array: ...

    def blocks(self, data: TrainingSet, layout: Layout, weight: Array, offset: int) -> list[Block]:
        """Give each row its loss. ``offset`` counts the rows in earlier partitions."""

    def intercept(self, data: TrainingSet) -> Array:
        """Return the scores to start from."""

    def curvature(self, scores: Array, data: TrainingSet) -> Array:
        """Return the loss's mean Hessian in the scores, or a fair guess at it."""

    def shares(self, scores: Array) -> Array: ...


@dataclass(frozen=True)
class Problem:
    """``terms`` sum the loss under weights that add up to 1; ``sample`` stands for their rows."""

    head: Head
    sample: TrainingSet
    layout: Layout
    spectrum: FeatureSpectrum
    terms: Sequence[DataTerm] = ()

    @property
    def score_map(self) -> Linear:
        return Linear(self.sample.X.shape[1], len(self.head.penalty_factors))

    def start(self) -> Array:
        return self.score_map.initial(self.head.intercept(self.sample.pilot))

    def on_sample(self) -> "Problem":
        """Return the problem of the sample's rows alone."""
        weight = self.head.row_weight(self.sample)
        blocks = self.head.blocks(self.sample, self.layout, weight / weight.sum(), 0)
        return replace(self, terms=blocks)

    def restricted(self, rows: Array) -> "Problem":
        """Give all the weight to some rows of the sample. A fold then needs no copy of them."""
        weight = np.zeros(len(self.sample))
        weight[rows] = self.head.row_weight(self.sample)[rows]
        weight /= weight.sum()
        return replace(
            self, terms=[t.reweighted(weight) for t in self.terms if isinstance(t, Block)]
        )

    def in_raw_units(self, parameters: Tensor) -> tuple[Array, Array]:
        return self.layout.scaling.in_raw_units(*self.score_map.split(to_numpy(parameters)))

    def scores(self, parameters: Tensor, X: Matrix) -> Array:
        return linear_scores(X, *self.in_raw_units(parameters))

    def curvature(self, parameters: Tensor) -> Array:
        probe = self.sample.probe
        return self.head.curvature(self.scores(parameters, probe.X), probe)

    def objective(self, alpha: float) -> Objective:
        ridge = Ridge(alpha, to_device(self.head.penalty_factors, self.layout.device))
        return Objective(self.score_map, self.terms, [ridge])

    def solve(
        self,
        solver: LBFGS,
        alpha: float,
        start: Tensor,
        on_step: Callable[[Tensor], None] | None = None,
    ) -> Solution:
        curvature, factors = self.curvature(start), self.head.penalty_factors
        start = to_device(start, self.layout.device)
        if self.layout.dtype is np.float32:
            solver = replace(solver, floor=0.02)  # a small loss is a difference of large terms
        precondition = self.spectrum.preconditioner(curvature, alpha, start, factors)
        return solver.minimize(self.objective(alpha), start, precondition, on_step)


def tune_alpha(
    problem: Problem, solver: LBFGS, folds: list[tuple[Array, Array]]
) -> tuple[float, Tensor]:
    """Return the largest alpha whose held-out loss is near the least, and a point to start from.

    All folds go down the path together, each starting from its last solution. Rows that cannot be
    split get the strongest penalty.
    """
    data, start = problem.sample, problem.start()
    # A weight is held back where alpha exceeds the curvature of the loss along it.
    stiffness = np.diag(problem.curvature(start))
    variances = np.maximum(problem.spectrum.variances, 1e-20)
    weakest = variances[variances > 1e-9 * variances.max()].min() * np.median(stiffness)
    top = np.ceil(np.log10(variances.max() * stiffness.max())) + 1
    path = 10.0 ** (top - np.arange(_PATH_LENGTH) / 2)
    if not folds:
        return float(path[0]), start
    enough = np.clip(_ENOUGH_HELD_OUT_CELLS // data.annotations.n_labels, 250, 4000)
    held_out = np.cumsum([len(test) for _, test in folds])
    folds = folds[: np.searchsorted(held_out, enough) + 1]
    parts = [problem.restricted(train) for train, _ in folds]
    features = [data.X[test] for _, test in folds]
    tested = np.concatenate([test for _, test in folds])
    truth, weight = data.annotations.view(tested), data.weight[tested]
    units = data.copy_ids[tested]

    points, losses = [start] * len(folds), []
    # Each new best so far. Their points take memory, so those clearly beaten are dropped.
    records: list[tuple[float, Array, list[Tensor]]] = []
    with progress.task("Tuning alpha, value") as advance:
        for alpha in path.tolist():
            pairs = zip(parts, points, strict=True)
            points = [part.solve(solver, alpha, point).parameters for part, point in pairs]
            shares = problem.head.shares(np.vstack(list(map(problem.scores, points, features))))
            row_losses = truth.loss(shares)
            losses.append(np.average(row_losses, weights=weight))
            if losses[-1] == min(losses):
                records[1:] = [r for r in records[1:] if _is_near(r[1], row_losses, weight, units)]
                records.append((alpha, row_losses, points))
            advance()
            if _path_is_done(losses, is_slack=alpha < 0.03 * weakest):
                break
    ignore_features = _is_near(records[0][1], records[-1][1], weight, units, is_first=True)
    alpha, _, points = records[0 if ignore_features else 1]
    candidates = [sum(points) / len(points), points[0], start]
    objective = problem.objective(alpha)
    return float(alpha), min(
        candidates, key=lambda p: objective(to_device(p, problem.layout.device))[0]
    )


def _is_near(
    losses: Array, best: Array, weight: Array, units: Array, *, is_first: bool = False
) -> bool:
    """Tell whether the held-out ``losses`` are as good as the ``best``, but for noise.

    The first alpha all but ignores the features. The best of many values beats it a little by
    chance, so a small gain over it must be a significant one.
    """
    excess = np.average(losses - best, weights=weight)
    error = np.linalg.norm(np.bincount(units, weight * (losses - best - excess))) / weight.sum()
    is_small = excess < 0.02 * np.average(best, weights=weight)
    return bool(excess <= (2.3 if is_first and is_small else 0.5) * error)


def _path_is_done(losses: list[float], *, is_slack: bool) -> bool:
    """Stop once the held-out loss has clearly turned up, or the penalty holds nothing back."""
    if len(losses) < 3:
        return False
    best = min(losses)
    rising = losses[-1] > losses[-2] > best and losses[-1] > 1.01 * best
    turned = rising or min(losses[-2:]) > 1.05 * best
    return bool(turned or (is_slack and np.ptp(losses[-3:]) < 1e-3 * best + 1e-9))
