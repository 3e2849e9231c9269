"""Special functions in the pairs that gradients need, for NumPy and PyTorch."""

import math

import numpy as np

from labeldist._base.types import Tensor
from labeldist._math.arrays import namespace

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# B_2k / (2k (2k − 1)) and B_2k / 2k, from the Bernoulli numbers.
_LOG_GAMMA_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)


def log_gamma_and_digamma(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return ln Γ(x) and ψ(x) for 1e-30 < x < 1e9, to about the precision of x's type.

    Both come from Stirling's series at a shifted argument and share its logarithm. In vectorised
    NumPy that is several times faster than SciPy's two scalar loops.
    """
    if not isinstance(x, np.ndarray):
        return x.lgamma(), x.digamma()
    shift, terms = (4, 2) if x.dtype == np.float32 else (10, 6)
    # The factors x + i and x + shift − 1 − i multiply to pair + i (shift − 1 − i).
    pair = x * (x + (shift - 1))
    product, reciprocals = pair.copy(order="K"), 1 / pair
    for i in range(1, shift // 2):
        factor = pair + i * (shift - 1 - i)
        product *= factor
        reciprocals += np.reciprocal(factor, out=factor)
    reciprocals *= 2 * x + (shift - 1)

    shifted = x + shift
    log_shifted, inverse = np.log(shifted), 1 / shifted
    square = inverse * inverse
    log_gamma = _polynomial(square, _LOG_GAMMA_SERIES[:terms])
    log_gamma *= inverse
    log_gamma += (shifted - 0.5) * log_shifted
    log_gamma -= shifted
    log_gamma -= np.log(product, out=product)
    log_gamma += _HALF_LOG_TWO_PI

    correction = _polynomial(square, _DIGAMMA_SERIES[:terms])
    correction *= inverse
    correction += 0.5
    correction *= inverse
    log_shifted -= correction
    log_shifted -= reciprocals
    return log_gamma, log_shifted


def _polynomial(x: Tensor, coefficients: tuple[float, ...]) -> Tensor:
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result


def softplus_and_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return ln(1 + eˣ) and its derivative."""
    xp = namespace(x)
    capped = xp.clip(x, -60.0, 40.0)  # past 40, softplus(x) is x to the last digit
    grown = xp.exp(capped)
    return xp.maximum(xp.log1p(grown), x), grown / (1 + grown)


def inverse_softplus(y: Tensor) -> Tensor:
    xp = namespace(y)
    return y + xp.log(-xp.expm1(-y))
