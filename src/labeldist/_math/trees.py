"""Decision trees as flat arrays, whichever library grew them, and the walk that reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labeldist._base.storable import storable
from labeldist._base.types import Array, Matrix
from labeldist._math.arrays import dense, row_blocks

_STEPS_BETWEEN_SWEEPS = 6
_WALKERS = 1 << 15
_SUMMED = 1 << 17


@storable("trees")
@dataclass(frozen=True)
class Trees:
    """A sum of trees. A row goes to node ``left`` if its value is at most ``threshold``.

    Otherwise it goes to ``left + 1``. A leaf is its own ``left``, and ``values`` has one row for
    each leaf, in node order. At a node marked in ``zero_flips``, a zero goes the other way.
    """

    roots: Array
    left: Array
    feature: Array
    threshold: Array
    zero_flips: Array
    values: Array

    def __post_init__(self) -> None:
        if (self.left < np.arange(len(self.left))).any():
            raise ValueError("a tree leads back to an earlier node")

    @classmethod
    def single(
        cls,
        left: Array,
        right: Array,
        feature: Array,
        threshold: Array,
        values: Array,
        zero_flips: Array | None = None,
    ) -> "Trees":
        """Read one tree whose parents come before their children. Leaves have a negative ``left``.

        Every array has an entry for each node.
        """
        inner = left >= 0
        order = np.zeros(len(left), dtype=np.intp)
        order[1::2], order[2::2] = left[inner], right[inner]
        first_child = (2 * np.cumsum(inner) - 1)[order]
        inner = inner[order]
        # Round down, so that a single-precision value compares as it did with the double.
        rounded = threshold.astype(np.float32)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        return cls(
            np.zeros(1, dtype=np.int32),
            np.where(inner, first_child, np.arange(len(left))).astype(np.int32),
            (feature[order] * inner).astype(np.int32),
            np.where(inner, rounded[order], np.float32(np.inf)),
            np.zeros_like(inner) if zero_flips is None else zero_flips[order] & inner,
            values[order[~inner]].astype(np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence["Trees"], factor: float = 1.0) -> "Trees":
        """Return ``factor`` times the sum of ``parts``."""
        starts = np.cumsum([0] + [len(part.left) for part in parts[:-1]], dtype=np.int32)
        return cls(
            np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=True)]),
            np.concatenate([part.left + start for part, start in zip(parts, starts, strict=True)]),
            np.concatenate([part.feature for part in parts]),
            np.concatenate([part.threshold for part in parts]),
            np.concatenate([part.zero_flips for part in parts]),
            np.concatenate([part.values for part in parts]) * np.float32(factor),
        )

    def reading(self, columns: Array) -> "Trees":
        """Return the same trees for a wider matrix, in which their features are ``columns``."""
        return replace(self, feature=columns[self.feature].astype(np.int32))

    def predict(self, X: Matrix) -> Array:
        """Return the sum over the trees of the values in each row's leaves."""
        columns, place = self._columns
        total = np.zeros((X.shape[0], self.values.shape[1]))
        for rows in row_blocks(len(total), max(len(columns), 256), 1 << 20):
            block = np.ascontiguousarray(dense(X[rows][:, columns]), dtype=np.float32)
            starts, sums = np.arange(len(block)) * len(columns), total[rows]
            # A few trees at a time stay in the processor's cache.
            for trees in row_blocks(len(self.roots), len(block), _WALKERS):
                roots = self.roots[trees]
                leaves = self._walked(
                    block, place, np.tile(starts, len(roots)), roots.repeat(len(block))
                )
                leaves = leaves.reshape(len(roots), len(block))
                for part in row_blocks(len(block), len(roots) * sums.shape[1], _SUMMED):
                    values = self.values.take(leaves[:, part], axis=0)
                    sums[part] += values.sum(axis=0, dtype=np.float64)
        return total

    def leaves(self, X: Array, rows: Array, trees: Array) -> Array:
        """Return the row of ``values`` that each of ``rows`` reaches in its one of ``trees``."""
        return self._walked(X, self.feature, rows * X.shape[1], self.roots[trees])

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        """The columns in use, and each node's place among them."""
        used = np.bincount(self.feature) > 0
        return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[self.feature]

    @cached_property
    def _leaf_numbers(self) -> Array:
        return np.cumsum(self.left == np.arange(len(self.left)), dtype=np.int32) - 1

    @cached_property
    def _any_flips(self) -> bool:
        return bool(self.zero_flips.any())

    def _walked(self, X: Array, place: Array, start: Array, roots: Array) -> Array:
        """Walk down from all ``roots`` at once, each with the row that begins at its ``start``."""
        cells, node = X.ravel(), roots.astype(np.intp)
        reached, walker = np.empty_like(node), np.arange(len(node))
        while walker.size:
            for _ in range(_STEPS_BETWEEN_SWEEPS):
                value = cells.take(start + place.take(node))
                goes_right = value > self.threshold.take(node)
                if self._any_flips:
                    goes_right ^= (value == 0) & self.zero_flips.take(node)
                node = np.add(self.left.take(node), goes_right, dtype=np.intp)
            reached[walker] = node
            walking = np.flatnonzero(self.left.take(node) != node)
            node, start, walker = node.take(walking), start.take(walking), walker.take(walking)
        return self._leaf_numbers.take(reached)
