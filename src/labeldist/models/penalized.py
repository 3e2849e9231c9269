"""Fitting a linear map under a ridge penalty, at a given strength or along a tuned path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from labeldist._base import progress
from labeldist._base.errors import check_number
from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import check_device, row_blocks, to_device, to_numpy
from labeldist._math.scaling import Moments, Scaling
from labeldist._math.simplex import SMALLEST_SHARE
from labeldist.models.base import DistributionModel
from labeldist.models.folds import splits
from labeldist.models.inputs import TrainingSet
from labeldist.objectives.linear import Linear, linear_scores
from labeldist.objectives.objective import Block, Layout, Objective, Ridge
from labeldist.solvers.kronecker import FeatureSpectrum
from labeldist.solvers.lbfgs import LBFGS, Solution

_PATH_RATIO = 10**0.5
_PATH_LENGTH = 26
_ENOUGH_HELD_OUT = 4000
_PROBE_ROWS = 512


@dataclass(frozen=True)
class Problem:
    """Training rows made ready for a linear model. The blocks' weights add up to 1."""

    data: TrainingSet
    layout: Layout
    spectrum: FeatureSpectrum
    blocks: Sequence[Block]

    def scores(self, parameters: Tensor, rows: Array | slice) -> Array:
        stacked = to_numpy(parameters).reshape(self.data.X.shape[1] + 1, -1)
        weights, intercept = self.layout.scaling.in_raw_units(stacked[:-1], stacked[-1])
        return linear_scores(self.data.X[rows], weights, intercept)

    def restricted(self, rows: Array) -> "Problem":
        """Give all weight to ``rows``. A fold then needs no copy of the features."""
        weight = np.zeros(len(self.data))
        for block in self.blocks:
            weight[block.rows] = to_numpy(block.weight)
        kept = np.zeros_like(weight)
        kept[rows] = weight[rows] / weight[rows].sum()
        return replace(self, blocks=[block.reweighted(kept) for block in self.blocks])


class PenalizedLinearModel(DistributionModel):
    """Minimises a mean loss on linear scores + alpha·‖W‖², intercepts aside."""

    alpha: float | str = "auto"
    standardize: bool | str = "auto"
    cv: Any = 5
    max_iter: int = 500
    tol: float = 1e-7
    device: str = "cpu"

    def _blocks(self, data: TrainingSet, layout: Layout) -> list[Block]:
        """Return the rows with their losses, under weights that add up to 1."""
        raise NotImplementedError

    def _start(self, problem: Problem, alpha: float) -> Tensor:
        raise NotImplementedError

    def _curvature(self, scores: Array, weight: Array) -> Array:
        """Return the loss's mean Hessian in the scores, or a fair guess at it."""
        raise NotImplementedError

    def _shares(self, scores: Array) -> Array:
        raise NotImplementedError

    def _solver(self, *, tuning: bool) -> LBFGS:
        return LBFGS(self.max_iter, max(self.tol, 1e-4) if tuning else self.tol)

    def _fit(self, data: TrainingSet) -> None:
        self._check_settings()
        problem = self._problem(data)
        if self.alpha == "auto":
            self.alpha_, start = self._tune(problem)
        else:
            self.alpha_ = float(self.alpha)
            start = self._start(problem, self.alpha_)
        with progress.task(f"Fitting {type(self).__name__}, step") as advance:
            solution = self._solve(problem, self.alpha_, start, on_step=lambda _: advance())
        solution.warn_unless_converged(type(self).__name__)
        stacked = to_numpy(solution.parameters).reshape(data.X.shape[1] + 1, -1)
        self.coef_, self.intercept_ = problem.layout.scaling.in_raw_units(stacked[:-1], stacked[-1])
        self.n_iter_, self.loss_ = max(solution.n_iter, 1), solution.value

    def _check_settings(self) -> None:
        if self.alpha != "auto":
            check_number("alpha", self.alpha)
        check_number("max_iter", self.max_iter, 1, whole=True)
        check_number("tol", self.tol)
        check_device(self.device)

    def _problem(self, data: TrainingSet) -> Problem:
        moments = Moments.of(data.X, data.weight)
        scaling = Scaling.from_moments(
            moments, self.standardize, center=not sparse.issparse(data.X)
        )
        layout = Layout(scaling, self._precision(data), self.device)
        spectrum = FeatureSpectrum.of(data.X, data.weight, scaling, moments)
        return Problem(data, layout, spectrum, self._blocks(data, layout))

    def _precision(self, data: TrainingSet) -> type:
        """Single precision halves the time of large fits; sums are kept in double."""
        large = data.X.size + data.annotations.values.size > 1 << 16
        return np.float32 if large and self.tol >= 1e-8 else np.float64

    def _solve(
        self,
        problem: Problem,
        alpha: float,
        start: Tensor,
        *,
        tuning: bool = False,
        on_step: Callable[[Tensor], None] | None = None,
    ) -> Solution:
        n, q = problem.data.X.shape
        probe = slice(None, None, max(1, n // _PROBE_ROWS))
        curvature = self._curvature(problem.scores(start, probe), problem.data.weight[probe])
        start = to_device(start, self.device)
        objective = Objective(Linear(q, len(curvature)), problem.blocks, [Ridge(alpha)])
        precondition = problem.spectrum.preconditioner(curvature, alpha, start)
        return self._solver(tuning=tuning).minimize(objective, start, precondition, on_step)

    def _tune(self, problem: Problem) -> tuple[float, Tensor]:
        """Lower alpha step by step on all folds at once, each starting from its last solution."""
        data = problem.data
        alpha = 10.0 ** np.ceil(np.log10(max(problem.spectrum.variances.max(), 1e-12)) + 0.5)
        start = self._start(problem, alpha)
        folds = splits(data, self.cv, self._rng())
        held_out = np.cumsum([len(test) for _, test in folds])
        folds = folds[: np.searchsorted(held_out, _ENOUGH_HELD_OUT) + 1]
        if not folds:
            return alpha, start
        parts = [problem.restricted(train) for train, _ in folds]
        tested = np.concatenate([test for _, test in folds])
        truth, weight = data.annotations.take(tested), data.weight[tested]

        points, losses, best = [start] * len(folds), [], (np.inf, alpha, start)
        with progress.task("Tuning alpha, value") as advance:
            for _ in range(_PATH_LENGTH):
                points = [
                    self._solve(part, alpha, point, tuning=True).parameters
                    for part, point in zip(parts, points, strict=True)
                ]
                scores = [
                    problem.scores(p, test) for p, (_, test) in zip(points, folds, strict=True)
                ]
                shares = self._shares(np.concatenate(scores))
                losses.append(np.average(truth.loss(shares), weights=weight))
                if losses[-1] < best[0]:
                    best = losses[-1], alpha, sum(points) / len(points)
                advance()
                alpha /= _PATH_RATIO
                if _path_is_done(losses, alpha, problem.spectrum.variances):
                    break
        return float(best[1]), best[2]

    def _predict(self, X: Matrix) -> Array:
        shares = np.empty((X.shape[0], len(self.labels_)))
        for rows in row_blocks(len(shares), len(self.intercept_), 1 << 16):
            shares[rows] = self._shares(self._scores(X[rows]))
        return np.maximum(shares, SMALLEST_SHARE, out=shares)

    def _scores(self, X: Matrix) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = linear_scores(X, self.coef_, self.intercept_)
        return np.fmax(np.fmin(scores, 1e300), -1e300)


def _path_is_done(losses: list[float], alpha: float, variances: Array) -> bool:
    """Stop once held-out loss has clearly turned up, or the penalty no longer holds anything back."""
    if len(losses) < 3:
        return False
    best = min(losses)
    turned = losses[-1] > losses[-2] > best and losses[-1] > 1.01 * best
    flat = np.ptp(losses[-3:]) < 1e-3 * best + 1e-9
    felt = variances[variances > 1e-9 * variances.max()]
    return bool(turned or (flat and alpha < 1e-3 * felt.min(initial=np.inf)))
