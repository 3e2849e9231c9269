"""Limited-memory BFGS with a preconditioner, on NumPy arrays or PyTorch tensors.

SciPy's version takes no preconditioner, which saves most of the steps on correlated features,
and cannot keep its vectors on a GPU.
"""

import math
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from sklearn.exceptions import ConvergenceWarning

from labeldist._base.types import Tensor

Function = Callable[[Tensor], tuple[float, Tensor]]
Preconditioner = Callable[[Tensor], Tensor]

_SUFFICIENT_FALL = 1e-4
_SUFFICIENT_FLATTENING = 0.9
_MAX_TRIALS = 25
_STALL_STEPS = 10
_HISTORY_CELLS = 1 << 25


@dataclass(frozen=True)
class Solution:
    parameters: Tensor
    value: float
    n_iter: int
    converged: bool

    def warn_unless_converged(self, model_name: str) -> None:
        if not self.converged:
            warnings.warn(
                f"{model_name} stopped after {self.n_iter} iterations without converging, so its "
                "predictions may be poorer than they could be. Raise max_iter, or the penalty.",
                ConvergenceWarning,
                stacklevel=2,
            )


@dataclass(frozen=True)
class LBFGS:
    """Stops once ``patience`` steps in a row promise a fall of less than tol · scale.

    Without a ``scale``, it is the size of the value, but at least ``floor``.
    """

    max_iter: int = 500
    tol: float = 1e-7
    floor: float = 1e-4
    scale: float | None = None
    patience: int = 2
    history: int = 10

    def minimize(
        self,
        function: Function,
        start: Tensor,
        precondition: Preconditioner | None = None,
        on_step: Callable[[Tensor], None] | None = None,
    ) -> Solution:
        """``precondition`` multiplies a gradient by a guess at the inverse Hessian."""
        inverse = precondition or (lambda gradient: gradient)
        pairs: deque[_Pair] = deque(maxlen=max(3, min(self.history, _HISTORY_CELLS // len(start))))
        point, calm = start, 0
        value, gradient = function(point)
        natural, recent = inverse(gradient), deque([value], maxlen=_STALL_STEPS)
        for n_iter in range(self.max_iter + 1):
            direction = _direction(gradient, natural, pairs)
            slope = float(gradient @ direction)
            enough = self.tol * (self.scale or max(abs(value), self.floor))
            calm = calm + 1 if -slope / 2 <= enough else 0
            stalled = len(recent) == _STALL_STEPS and recent[0] - value <= enough
            if calm >= self.patience or stalled or -slope / 2 <= 1e-3 * enough:
                return Solution(point, value, n_iter, True)
            if n_iter == self.max_iter:
                break
            step = 1.0 if pairs or precondition else min(1.0, 1 / math.sqrt(-slope))
            found = _search(function, point, value, direction, slope, step)
            if found is None:
                if not pairs:  # even steepest descent gains nothing: the limit of the precision
                    return Solution(point, value, n_iter, math.isfinite(value))
                pairs.clear()
                continue
            moved, value, new_gradient = found
            new_natural = inverse(new_gradient)
            pair = _Pair(moved, new_gradient - gradient, new_natural - natural)
            if pair.curvature > 1e-10 * abs(slope):
                pairs.append(pair)
            point, gradient, natural = point + moved, new_gradient, new_natural
            recent.append(value)
            if on_step:
                on_step(point)
        return Solution(point, value, self.max_iter, False)


class _Pair:
    """A step, the change of the gradient over it, and that change preconditioned."""

    def __init__(self, step: Tensor, change: Tensor, natural_change: Tensor) -> None:
        self.step, self.change, self.natural_change = step, change, natural_change
        self.curvature = float(step @ change)


def _direction(gradient: Tensor, natural: Tensor, pairs: deque[_Pair]) -> Tensor:
    """The two-loop recursion. The preconditioner is linear, so it is applied once a step."""
    remainder, direction = -gradient, -natural
    if not pairs:
        return direction
    amounts = []
    for pair in reversed(pairs):
        amounts.append((pair.step @ remainder) / pair.curvature)
        remainder -= amounts[-1] * pair.change
        direction -= amounts[-1] * pair.natural_change
    direction *= pairs[-1].curvature / (pairs[-1].change @ pairs[-1].natural_change)
    for pair, amount in zip(pairs, reversed(amounts), strict=True):
        direction += (amount - (pair.change @ direction) / pair.curvature) * pair.step
    return direction


def _search(
    function: Function, point: Tensor, value: float, direction: Tensor, slope: float, step: float
) -> tuple[Tensor, float, Tensor] | None:
    """Find a step that meets the weak Wolfe conditions; return it, its value and its gradient."""
    best, shrunk = None, False
    for _ in range(_MAX_TRIALS):
        moved = step * direction
        new_value, gradient = function(point + moved)
        new_slope = float(gradient @ direction)
        fell = new_value <= value + _SUFFICIENT_FALL * step * slope
        # Near the optimum rounding hides the fall, but the slope still shows it.
        level = new_value <= value + 1e-6 * abs(value) and abs(new_slope) <= -0.8 * slope
        if not (fell or level) or not math.isfinite(new_slope):
            if best is not None:
                return best
            shrunk = True
            excess = new_value - value - step * slope
            parabola = -slope * step / (2 * excess) if 0 < excess < math.inf else 0.1
            step *= min(max(parabola, 0.1), 0.5)
            continue
        best = moved, new_value, gradient
        if new_slope >= _SUFFICIENT_FLATTENING * slope or shrunk:
            return best
        step *= 4
    return best
