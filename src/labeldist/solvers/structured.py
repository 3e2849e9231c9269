"""Structured trees: each node splits its distributions in two, then finds a feature that agrees."""

import numpy as np
from scipy import sparse
from sklearn import config_context

from labeldist._base.types import Array, Matrix
from labeldist._math.arrays import dense
from labeldist._math.trees import Trees

_LLOYD_ROUNDS = 20


def structured_tree(
    X: Matrix, shares: Array, weight: Array, max_depth: int, min_split: int, seed: int
) -> Trees:
    """Grow one tree on single-precision features. Rows of weight 0 take no part."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and rarely needed

    stump = DecisionTreeClassifier(criterion="entropy", max_depth=1, random_state=seed)
    nodes = [(np.flatnonzero(weight > 0), 0)]
    splits, values = [], []
    for rows, depth in nodes:  # the list grows as it is read
        own, mass = shares[rows], weight[rows]
        values.append(mass @ own / mass.sum())
        splits.append((-1, -1, 0, 0.0))
        if depth == max_depth or len(rows) < min_split:
            continue
        side = _two_means(own - values[-1], mass)
        if side.all() or not side.any():
            continue
        features = X[rows]
        columns = np.arange(X.shape[1])
        if sparse.issparse(X):
            columns, places = np.unique(features.indices, return_inverse=True)
            if not columns.size:
                continue
            features = sparse.csr_matrix((features.data, places, features.indptr)).tocsc()
        with config_context(skip_parameter_validation=True):
            tree = stump.fit(features, side, mass, check_input=False).tree_
        sizes, impurity = tree.weighted_n_node_samples, tree.impurity
        if tree.node_count == 1 or sizes[1:] @ impurity[1:] >= sizes[0] * (impurity[0] - 1e-12):
            continue
        feature, threshold = tree.feature[0], tree.threshold[0]
        cells = features[:, [feature]]
        goes_left = dense(cells)[:, 0] <= threshold
        splits[-1] = (len(nodes), len(nodes) + 1, columns[feature], threshold)
        nodes += [(rows[goes_left], depth + 1), (rows[~goes_left], depth + 1)]
    left, right, feature, threshold = map(np.array, zip(*splits, strict=True))
    return Trees.single(left, right, feature, threshold, np.array(values))


def _two_means(centred: Array, weight: Array) -> Array:
    """Lloyd's algorithm, started from the two sides of the principal axis, so it needs no seed."""
    scores = centred @ np.linalg.eigh((centred.T * weight) @ centred)[1][:, -1]
    side = scores * scores[np.abs(scores).argmax()] > 1e-24
    for _ in range(_LLOYD_ROUNDS):
        if side.all() or not side.any():
            break
        first, second = ((weight * s) @ centred / (weight @ s) for s in (side, ~side))
        moved = centred @ (first - second) > (first @ first - second @ second) / 2
        if (moved == side).all():
            break
        side = moved
    return side
