"""The range of degrees that a ranking or a 0/1 row allows: its mean and its exact sampler.

A row is g ascending groups of relevant labels. With margin h, label j in group i has the degree
z_j = h·i + (1 − g·h)·u_j, where the u are sorted uniforms. A group of equal labels shares one
uniform; a group in unknown order takes one for each label and shuffles them. The map is affine,
so a draw is exactly uniform on the range (Lu & Jia 2022, extended to ties).
"""

from dataclasses import dataclass, fields

import numpy as np

from labeldist._base.threads import map_blocks
from labeldist._base.types import Array, Tensor
from labeldist._math.arrays import indices_like, like, namespace, row_blocks
from labeldist._math.ranks import FEW_LABELS, count_true, count_type, stable_order
from labeldist._math.simplex import row_sums


def strict_places(ranks: Array) -> tuple[Array, Array]:
    """Return the ranks as small integers, and whether each row holds each of 1 to m once."""
    m = ranks.shape[1]
    with np.errstate(invalid="ignore"):
        places = ranks.astype(count_type(m))
    places *= places == ranks
    if m > FEW_LABELS:
        return places, (np.sort(places.astype(np.int32), axis=1) == np.arange(1, m + 1)).all(axis=1)
    places = np.asfortranarray(places)
    # Place p sets bit p − 1. Any other number shifts its bit out, or sets one too high.
    bits = np.uint32(1) << (places - 1).view(np.uint8)
    return places, np.bitwise_or.reduce(bits, axis=1) == (1 << m) - 1


@dataclass(frozen=True)
class Orders:
    """Four n × m integer arrays, all 0 at labels that are irrelevant or unknown.

    ``level`` is the label's group, from 1 for the weakest. ``first`` and ``last`` are the places,
    among the row's sorted uniforms, that its group may take; ``slot`` is one of them, different
    for each label of an unordered group.
    """

    level: Array
    slot: Array
    first: Array
    last: Array

    @classmethod
    def from_ranks(cls, ranks: Array, unordered: Array | bool) -> "Orders":
        """Read ranks (1 is best, 0 or NaN takes no part); ``unordered`` broadcasts to them."""
        n, m = ranks.shape
        loose = np.broadcast_to(unordered, ranks.shape)
        compare = cls._by_pairs if m <= FEW_LABELS else cls._by_sorting
        arrays = [np.empty((n, m), count_type(m), order="F") for _ in fields(cls)]

        def read(rows: slice) -> None:
            # A full ranking without ties needs no comparisons: it is its own order, reversed.
            places, is_strict = strict_places(ranks[rows])
            reverse, others = m + 1 - places, np.flatnonzero(~is_strict)
            for array in arrays:
                array[rows] = reverse
            if others.size:
                at = rows if 2 * others.size > len(places) else rows.start + others
                found = compare(ranks[at], loose[at])
                for array, field in zip(arrays, fields(cls), strict=True):
                    array[at] = getattr(found, field.name)

        list(map_blocks(read, list(row_blocks(n, m, 1 << 16))))
        return cls(*arrays)

    @classmethod
    def _by_pairs(cls, ranks: Array, unordered: Array) -> "Orders":
        """Each m × m × n array says how the label on axis 0 stands to the label on axis 1."""
        columns = np.ascontiguousarray(ranks.T)
        relevant = columns > 0
        weaker = (columns[:, None] > columns) & relevant
        tied = columns[:, None] == columns
        earlier = tied & ~np.tri(len(columns), dtype=bool)[:, :, None]
        opens = relevant & ~earlier.any(axis=0)
        takes_place = opens | (relevant & np.ascontiguousarray(unordered.T))
        level = count_true(weaker & opens[:, None]) + relevant
        taken = count_true(weaker & takes_place[:, None])
        slot = taken + count_true(earlier & takes_place[:, None]) + takes_place
        last = taken + count_true(tied & takes_place[:, None])
        return cls(level.T, slot.T, (taken + relevant).T, last.T)

    @classmethod
    def _by_sorting(cls, ranks: Array, unordered: Array) -> "Orders":
        strength = np.where(ranks > 0, -ranks, -np.inf)
        order = stable_order(strength)
        flat = np.asfortranarray(order + ranks.shape[1] * np.arange(len(ranks))[:, None])
        rising = strength.ravel()[flat]
        relevant = rising > -np.inf
        opens, closes = relevant.copy(order="F"), np.ones_like(relevant)
        opens[:, 1:] &= rising[:, 1:] != rising[:, :-1]
        closes[:, :-1] = opens[:, 1:]
        loose = unordered.ravel()[flat]

        small = count_type(ranks.shape[1])
        level = np.cumsum(opens, axis=1, dtype=small)
        slot = np.cumsum(opens | (relevant & loose), axis=1, dtype=small)
        first = np.maximum.accumulate(slot * opens, axis=1)
        ends = np.where(closes, slot, slot[:, -1:])
        last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1] * relevant

        def unsorted(values: Array) -> Array:
            result = np.empty(ranks.size, small)
            result[flat] = values
            return np.asfortranarray(result.reshape(ranks.shape))

        return cls(*map(unsorted, (level, slot, first, last)))

    def take(self, rows: Array | slice) -> "Orders":
        return Orders(*(np.asfortranarray(getattr(self, f.name)[rows]) for f in fields(self)))

    @property
    def n_groups(self) -> Array:
        """g, as an n × 1 array."""
        return self.level.max(axis=1, keepdims=True).astype(np.float64)

    def _tied_rows(self) -> Array:
        """For the other rows the formulas are much shorter."""
        relevant = (self.level > 0).sum(axis=1, dtype=self.level.dtype)
        return np.flatnonzero(relevant != self.level.max(axis=1))

    def uniform_moments(self) -> tuple[Array, Array]:
        """Return the mean and the variance of each label's u."""
        count = self.last.max(axis=1, keepdims=True).astype(np.float64)
        first, last = self.first.astype(np.float64), self.last.astype(np.float64)
        middle = (first + last) / 2
        slot_variance = ((last - first + 1) ** 2 - 1) / 12
        mean = middle / (count + 1)
        square = (middle * (middle + 1) + slot_variance) / ((count + 1) * (count + 2))
        return mean, square - mean**2

    def error_terms(self) -> tuple[Array, Array]:
        """Return A = Σ Var u and C = Σ (i − g·E u)², which set the approximation error (n × 1)."""
        mean, variance = self.uniform_moments()
        return row_sums(variance), row_sums((self.level - self.n_groups * mean) ** 2)

    def default_margin(self) -> Array:
        """Return the margin with the least expected error if the true one is 0 (n × 1)."""
        groups = self.n_groups
        margin = groups / (groups + 1) ** 2
        if (tied := self._tied_rows()).size:
            spread, offset = self.take(tied).error_terms()
            margin[tied] = groups[tied] * spread / (groups[tied] ** 2 * spread + offset)
        return margin

    def mean(self, margin: Array | float | None = None) -> Array:
        """Return E z, not normalised."""
        margin = self.default_margin() if margin is None else margin
        groups = self.n_groups
        if 4 * len(tied := self._tied_rows()) > len(groups):
            return margin * self.level + (1 - groups * margin) * self.uniform_moments()[0]
        mean = self.level * ((1 + margin) / (groups + 1))
        if tied.size:
            mean[tied] = self.take(tied).mean(np.broadcast_to(margin, groups.shape)[tied])
        return mean

    def sample(
        self, n_samples: int, rng: np.random.Generator, margin: Array | float | None = None
    ) -> Array:
        """Return independent draws of z, not normalised, as an n × n_samples × m array."""
        n, m = self.level.shape
        noise = Noise.from_uniforms(rng.random((n, 2 * m + 1, n_samples)))
        return self.draw(noise, np.arange(n), margin).transpose(0, 2, 1)

    def draw(self, noise: "Noise", source: Array, margin: Array | float | None = None) -> Tensor:
        """Turn ``noise[source[i]]`` into draws of z for each row i: n × m × n_samples."""
        margin = self.default_margin() if margin is None else margin
        arrivals, xp = noise.arrivals, namespace(noise.arrivals)
        pick, slot, last = (
            indices_like(places, arrivals) for places in (source, self.slot, self.last.max(axis=1))
        )
        level = like(self.level, arrivals)[:, :, None]
        uniforms = arrivals[pick[:, None], slot]
        uniforms *= (like(1 - self.n_groups * margin, arrivals) / arrivals[pick, last + 1])[:, None]
        uniforms += like(np.reshape(margin, (-1, 1, 1)), arrivals) * level

        loose = indices_like(np.flatnonzero((self.first != self.last).any(axis=1)), arrivals)
        if len(loose):
            # Sorting by group, with and without random keys, lines a group up with its shuffle.
            level = xp.astype(level[loose], xp.float64)
            shuffled = xp.argsort(level + noise.keys[pick[loose]] / 2, axis=1)
            dealt = xp.take_along_axis(uniforms[loose], shuffled, axis=1)
            uniforms[loose[:, None], xp.argsort(level[:, :, 0], axis=1, stable=True)] = dealt
        return uniforms


@dataclass(frozen=True)
class Noise:
    """The random numbers behind draws, kept apart so that many rows can share a pool of them.

    The arrival times of a Poisson process, divided by the next one, are sorted uniforms. That
    gives any number of them with no sort. ``arrivals`` is pool × (m + 2) × n_samples and starts
    at 0; ``keys`` is pool × m × n_samples and orders the shuffles.
    """

    arrivals: Tensor
    keys: Tensor

    @classmethod
    def from_uniforms(cls, uniforms: Array) -> "Noise":
        m = uniforms.shape[1] // 2
        arrivals = np.zeros((len(uniforms), m + 2, uniforms.shape[2]), uniforms.dtype)
        np.cumsum(-np.log1p(-uniforms[:, : m + 1]), axis=1, out=arrivals[:, 1:])
        return cls(arrivals, uniforms[:, m + 1 :])

    @classmethod
    def stratified(
        cls, pool: int, n_labels: int, n_samples: int, rng: np.random.Generator, dtype: type
    ) -> "Noise":
        """Return Latin hypercubes: each draw is exact, and a row's draws cover the range evenly."""
        strata = np.broadcast_to(np.arange(n_samples), (pool, 2 * n_labels + 1, n_samples))
        uniforms = (rng.permuted(strata, axis=2) + rng.random(strata.shape)) / n_samples
        return cls.from_uniforms(np.clip(uniforms, 1e-7, 1 - 1e-7).astype(dtype))
