"""An order of the labels that comes from their values, not from their places."""

import numpy as np

from labeldist._base.types import Array


def canonical_order(values: Array) -> Array:
    """Return an order of the columns that is the same however they were arranged.

    A method that draws random numbers for each label works in this order, so that rearranging
    the label columns only rearranges its output.
    """
    mixer = np.random.default_rng(0).uniform(1, 2, len(values))
    return np.argsort(mixer @ values, kind="stable")
