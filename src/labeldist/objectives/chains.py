"""Several networks that are trained together, and the pieces that join them."""

from dataclasses import dataclass

import numpy as np

from labeldist._base.memory import check_memory
from labeldist._base.types import Array
from labeldist._math.simplex import row_sums
from labeldist._math.special import softplus_and_sigmoid
from labeldist.objectives.network import Layered, Network

_BYTES_PER_PARAMETER = 48


@dataclass(frozen=True)
class Chain(Layered):
    """Networks whose parameters lie end to end in one flat vector."""

    networks: tuple[Network, ...]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [shape for network in self.networks for shape in network.shapes]

    def split(self, parameters: Array) -> list[Array]:
        """Return a view of each network's parameters."""
        sizes = [network.n_parameters for network in self.networks]
        return np.split(parameters, np.cumsum(sizes[:-1]))

    def check_size(self, name: str) -> None:
        what = f"{name} with {self.n_parameters:,} parameters"
        check_memory(_BYTES_PER_PARAMETER * self.n_parameters, what, "Use fewer features or units.")


class GaussianCode:
    """A draw mean + deviation·noise, where the outputs of an encoder are [mean, softplus⁻¹ σ]."""

    def __init__(self, outputs: Array, rng: np.random.Generator) -> None:
        self.mean, raw = np.hsplit(outputs, 2)
        self.deviation, self.slope = softplus_and_sigmoid(raw)
        self.deviation += 1e-6
        self.noise = rng.standard_normal(raw.shape[::-1], dtype=raw.dtype).T
        self.draw = self.mean + self.deviation * self.noise

    def divergence(self) -> Array:
        """Return each row's KL to the standard normal, as a mean over the coordinates."""
        terms = (self.mean**2 + self.deviation**2 - 1) / 2 - np.log(self.deviation)
        return row_sums(terms)[:, 0] / terms.shape[1]

    def backward(self, draw_gradient: Array, divergence_weight: Array) -> Array:
        """Return the gradient in the outputs, with each row's divergence added at its weight."""
        each = divergence_weight[:, None] / self.mean.shape[1]
        in_deviation = draw_gradient * self.noise + each * (self.deviation - 1 / self.deviation)
        return np.hstack([draw_gradient + each * self.mean, in_deviation * self.slope])


class UnitRows:
    """Rows scaled to length 1, whose products are cosines."""

    def __init__(self, rows: Array) -> None:
        self.length = np.sqrt(row_sums(rows * rows) + 1e-12)
        self.units = rows / self.length

    def backward(self, gradient: Array) -> Array:
        return (gradient - self.units * row_sums(gradient * self.units)) / self.length
