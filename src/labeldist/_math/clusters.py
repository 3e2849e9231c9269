"""k-means for grouping training rows by their distributions."""

import numpy as np
import pandas as pd

from labeldist._base.types import Array


def kmeans(
    points: Array, weight: Array, n_clusters: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each row's cluster and the centres; fewer clusters if there are fewer distinct rows.

    Equal rows are merged first, so a row given twice acts as one of weight 2.
    """
    from sklearn.cluster import KMeans

    mixer = np.random.default_rng(0).uniform(1, 2, points.shape[1])
    codes = pd.factorize(np.einsum("ij,j->i", points.round(9), mixer))[0]
    distinct = points[np.unique(codes, return_index=True)[1]]
    search = KMeans(min(n_clusters, len(distinct)), random_state=int(rng.integers(2**31)))
    search.fit(distinct, sample_weight=np.bincount(codes, weight))
    return search.labels_[codes], search.cluster_centers_
