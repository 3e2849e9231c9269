"""A preconditioner for linear models: (feature covariance ⊗ curvature of the loss) + ridge."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labeldist._base.types import Array, Matrix, Tensor
from labeldist._math.arrays import like, namespace
from labeldist._math.scaling import Moments, Scaling
from labeldist.solvers.lbfgs import Preconditioner

_MAX_ROTATED = 1536


@dataclass(frozen=True)
class FeatureSpectrum:
    """The mean of the scaled features, and their variances along ``axes`` (None: the columns)."""

    mean: Array
    variances: Array
    axes: Array | None

    @classmethod
    def of(
        cls, X: Matrix, weight: Array, scaling: Scaling, moments: Moments | None = None
    ) -> "FeatureSpectrum":
        """Find the principal axes where that costs little beside the fit, else use the columns."""
        moments = Moments.of(X, weight) if moments is None else moments
        mean = (moments.mean - scaling.shift) * scaling.factor
        variances = moments.variance * moments.varies * scaling.factor**2
        n, q = X.shape
        if q > _MAX_ROTATED or q * q > max(8 * X.size, 1 << 14):
            return cls(mean, variances, None)
        rows = slice(None, None, max(1, n // max(4096, 16 * q)))
        root = np.sqrt(weight[rows] / weight[rows].sum())[:, None]
        sample = scaling.apply(X[rows])
        sample = ((sample.toarray() if sparse.issparse(sample) else sample) - mean) * root
        covariance = sample.T @ sample
        # A column that is rare in the sample keeps the variance that it has over all rows.
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), variances / 2))
        deviations = np.sqrt(variances[variances > 0])
        if deviations.size and deviations.max() > 1e5 * deviations.min():
            return cls(mean, variances, None)  # rounding would hide the small columns' axes
        variances, axes = np.linalg.eigh(covariance)
        return cls(mean, np.maximum(variances, 1e-13 * variances.max()), axes)

    def preconditioner(self, curvature: Array, alpha: float, start: Tensor) -> Preconditioner:
        """Invert the Hessian of a loss with this mean ``curvature`` in the scores + alpha·‖W‖².

        It works on the parameters of ``objectives.linear.Linear``, in arrays like ``start``.
        """
        stiffness, directions = np.linalg.eigh(curvature)
        stiffness = np.maximum(stiffness, 1e-4 * stiffness.max())
        in_weights = np.outer(self.variances, stiffness) + 2 * alpha
        softness = np.divide(1, in_weights, out=np.zeros_like(in_weights), where=in_weights > 0)
        softness, stiffness, directions, mean = (
            like(part, start) for part in (softness, stiffness, directions, self.mean)
        )
        axes = None if self.axes is None else like(self.axes, start)

        def precondition(gradient: Tensor) -> Tensor:
            rotated = gradient.reshape(-1, len(directions)) @ directions
            centred = rotated[:-1] - mean[:, None] * rotated[-1]
            step = softness * centred if axes is None else axes @ (softness * (axes.T @ centred))
            intercept = rotated[-1] / stiffness - mean @ step
            stacked = namespace(gradient).concat([step, intercept[None]])
            return (stacked @ directions.T).reshape(-1)

        return precondition
