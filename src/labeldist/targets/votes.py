"""How much a tally of votes tells about its row."""

import numpy as np

from labeldist._base.types import Array

_LEAST_DISPERSION = 1e-6


def dispersion(counts: Array, sample_weight: Array) -> float:
    """Estimate ρ, the correlation between two votes on one row.

    It compares the chance that two votes on one row disagree with the chance that two votes on
    different rows do. At 0 all rows have the same truth; at 1 each row is unanimous.
    """
    votes = counts.sum(axis=1)
    several = (votes >= 2) & (sample_weight > 0)
    if not several.any():
        return 1.0
    counts, votes, weight = counts[several], votes[several], sample_weight[several]
    agree = np.einsum("ij,ij->i", counts, counts - 1) / (votes * (votes - 1))
    mean = (weight / votes) @ counts / weight.sum()
    between = 1 - mean @ mean
    if between <= 1e-12:
        return 1.0
    return float(np.clip(1 - np.average(1 - agree, weights=weight) / between, _LEAST_DISPERSION, 1))


def vote_weights(votes: Array, rule: str, typical: Array, typical_weight: Array) -> Array:
    """Return each tally's weight, on a scale where an exact distribution has 1.

    The frequencies of N votes vary around the mean in proportion to ρ + (1 − ρ)/N, and an exact
    distribution in proportion to ρ. The "auto" weight is their ratio, with ρ from the ``typical``
    tallies.
    """
    if rule == "equal":
        return (votes > 0).astype(np.float64)
    if rule == "votes":
        sizes = typical.sum(axis=1)
        return votes / max((typical_weight @ sizes) / max(typical_weight @ (sizes > 0), 1e-300), 1)
    rho = dispersion(typical, typical_weight)
    return votes * rho / (1 + np.maximum(votes - 1, 0) * rho)
