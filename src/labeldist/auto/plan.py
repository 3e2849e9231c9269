"""Which parts to fit, and how large, for the time that the data deserves or the user allows."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from labeldist.auto.costs import Costs
from labeldist.models.boosting import BoostedLDL
from labeldist.models.forest import TREES_A_ROUND, ForestLDL
from labeldist.models.kernel import KernelLDL, learns_one_metric
from labeldist.models.learner import Learner
from labeldist.models.lesson import Lesson
from labeldist.models.neighbors import NeighborsLDL

_MOST_EXACT_ROWS = 10_000
_MOST_METRIC_FEATURES = 1000
_BOOSTS_FIRST_FROM = 2500
_CLEAR_GAIN = 0.93
_PROBE_SECONDS = 0.009


@dataclass
class Purse:
    """The seconds left to spend, counted in estimates or, with a ``deadline``, on the clock."""

    seconds: float = 0.0
    deadline: float = math.inf
    reserve: float = 0.0
    """Estimated seconds for the work that follows the last part."""
    pace: float = 1.0
    """Seconds on the clock for each estimated one."""

    @classmethod
    def until(cls, deadline: float) -> "Purse":
        """Start from the pace of a short sum, which shows a slow or a busy machine."""
        block, started = np.ones((200, 200)), time.monotonic()
        for _ in range(20):
            np.exp(block @ block / 200)
        return cls(deadline=deadline, pace=max((time.monotonic() - started) / _PROBE_SECONDS, 1))

    @property
    def left(self) -> float:
        if self.deadline == math.inf:
            return self.seconds - self.reserve
        return (self.deadline - time.monotonic()) / self.pace - self.reserve

    def pay(self, estimated: float, elapsed: float) -> None:
        self.seconds -= estimated
        weight = min(0.5, elapsed / max(self.deadline - time.monotonic(), 1e-3))
        self.pace = max(self.pace ** (1 - weight) * (elapsed / estimated) ** weight, 0.5)

    def stop_time(self, seconds: float) -> float:
        """Return when work that was given ``seconds`` must stop, if the clock matters."""
        if self.deadline == math.inf:
            return math.inf
        return time.monotonic() + self.pace * min(1.5 * seconds, 0.95 * self.left)


@dataclass(frozen=True)
class Step:
    """A part to fit on at most ``n_rows`` rows, and what that should take."""

    name: str
    learner: Learner
    seconds: float
    n_rows: int | None = None


@dataclass
class Plan:
    """Yields one step at a time, each sized by what the earlier ones left and found."""

    lesson: Lesson
    purse: Purse
    ordered: bool
    device: str
    fitted: dict[str, Learner] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.costs = Costs.of(self.lesson.X, self.lesson.data.annotations.n_labels)
        self.purse.seconds = self.costs.allowance - self.costs.preparation - self.costs.linear
        self.purse.reserve = self.costs.blend(len(self.lesson.tested))

    def __iter__(self) -> Iterator[Step]:
        many = self.costs.n >= _BOOSTS_FIRST_FROM or self.costs.is_sparse
        total = self.purse.left
        choices: list[Callable[[], Step | None]] = [
            lambda: self._kernel((0.35 if many else 0.5) * total),
            lambda: self._forest((0.2 if many else 0.35) * total),
            lambda: self._neighbors(0.1 * total),
            lambda: self._boosting(self.purse.left * (1 if self.costs.is_sparse else 0.65) * many),
            lambda: self._metric("directions", 1),
            lambda: self._metric("features", 1),
            lambda: self._metric_again(),
            lambda: self._boosting(self.purse.left),
        ]
        for choose in choices:
            step = choose()
            if step and step.name not in self.fitted and step.seconds <= self.purse.left * 1.001:
                started = time.monotonic()
                yield step
                self.fitted[step.name] = step.learner
                self.purse.pay(self._spent(step), time.monotonic() - started)

    def _spent(self, step: Step) -> float:
        if isinstance(step.learner, BoostedLDL):
            return step.seconds * step.learner.n_iter_ / step.learner.max_rounds
        if isinstance(step.learner, ForestLDL):
            return step.seconds * len(step.learner.trees_.roots) / step.learner.n_trees
        return step.seconds

    def _kernel(self, seconds: float) -> Step | None:
        learner, costs = KernelLDL(ordered=self.ordered, device=self.device), self.costs
        solving = seconds - costs.kernel_tuning
        if costs.n <= _MOST_EXACT_ROWS and costs.exact_kernel <= solving:
            return Step("kernel", learner, costs.kernel_tuning + costs.exact_kernel)
        for n_landmarks in (2000, 1400, 1000, 700, 500, 300):
            if costs.low_rank_kernel(n_landmarks) <= solving:
                learner.set_params(max_exact=0, n_landmarks=n_landmarks)
                return Step("kernel", learner, costs.kernel_tuning + self._solving(learner))
        return None

    def _solving(self, learner: KernelLDL) -> float:
        if learner.max_exact:
            return self.costs.exact_kernel
        return self.costs.low_rank_kernel(learner.n_landmarks)

    def _metric(self, metric: str, rounds: int) -> Step | None:
        plain, costs = self.fitted.get("kernel"), self.costs
        if not isinstance(plain, KernelLDL) or not 1 < costs.q <= _MOST_METRIC_FEATURES:
            return None
        learner = KernelLDL(**plain.get_params() | {"metric": metric, "metric_rounds": rounds})
        n_metrics = 1 if learns_one_metric(self.lesson) else self.lesson.n_folds
        costs = replace(costs, is_sparse=False)
        if costs.n * costs.q > 2e8:
            return None
        seconds = n_metrics * rounds * costs.metric
        seconds += (n_metrics + (n_metrics > 1)) * self._solving(learner)
        if rounds > 1:
            return Step(f"kernel, {metric} refined", learner, seconds + 2 * costs.kernel_tuning)
        learner.set_params(width=plain.width_, alpha=plain.alpha_)
        return Step(f"kernel, {metric}", learner, seconds)

    def _metric_again(self) -> Step | None:
        """Where a learned metric clearly helped, more rounds of it usually help again."""
        tried = [k for k in self.fitted.values() if isinstance(k, KernelLDL)]
        best = min(tried, key=lambda learner: learner.held_out_kl_ or 0, default=None)
        if best is None or (best.held_out_kl_ or 0) >= _CLEAR_GAIN * (tried[0].held_out_kl_ or 0):
            return None
        return self._metric(best.metric, 3)

    def _forest(self, seconds: float) -> Step | None:
        costs = self._thinned(lambda costs: 50 * costs.tree <= seconds)
        n_trees = int(min(seconds / costs.tree, 400)) // TREES_A_ROUND * TREES_A_ROUND
        if n_trees < 2 * TREES_A_ROUND:
            return None
        learner = ForestLDL(n_trees=n_trees, ordered=self.ordered, calibrate=False)
        return Step("forest", learner, n_trees * costs.tree, costs.n)

    def _neighbors(self, seconds: float) -> Step | None:
        needed = self.costs.neighbors(len(self.lesson.tested))
        if needed > seconds or self.costs.n > 5 * _MOST_EXACT_ROWS:  # slow to predict from
            return None
        return Step("neighbours", NeighborsLDL(), needed)

    def _boosting(self, seconds: float) -> Step | None:
        n_folds = self.lesson.n_folds
        costs = self._thinned(lambda costs: 150 * n_folds * costs.boosting_round <= seconds)
        rounds = int(min(seconds / (n_folds * costs.boosting_round), 600))
        if rounds < 25:
            return None
        learner = BoostedLDL(max_rounds=rounds, learning_rate=min(max(14 / rounds, 0.06), 0.3))
        return Step("boosting", learner, rounds * n_folds * costs.boosting_round, costs.n)

    def _thinned(self, is_affordable: Callable[[Costs], bool]) -> Costs:
        """Trees gain more from being many than from seeing the last of very many rows."""
        costs, fewest = self.costs, max(30_000, 2 * len(self.lesson.tested))
        while costs.n > fewest and not is_affordable(costs):
            costs = costs.on(max(0.8 * costs.n, fewest))
        return costs
