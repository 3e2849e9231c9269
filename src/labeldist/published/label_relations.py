"""Softmax regression with terms on how labels relate: their manifold, ranks and correlations."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from labeldist._base.types import Array
from labeldist._math.clusters import kmeans
from labeldist._math.label_matrices import label_manifold
from labeldist.models.inputs import TrainingSet
from labeldist.models.recipe import DECADES, Recipe
from labeldist.models.recipe_problem import Parts
from labeldist.objectives.order_terms import PairwiseRanking
from labeldist.objectives.terms import Quadratic, SoftmaxLoss
from labeldist.published.registry import publish

_Grids = ClassVar[Mapping[str, Sequence[float]]]
_REFILLS = 5


@publish(
    "LDL-LDM",
    aliases=("DM",),
    family="label relations",
    citation="Wang & Geng, Label Distribution Learning by Exploiting Label Distribution Manifold, "
    "TNNLS 2021",
    summary="Softmax regression that keeps each label an affine mix of the others.",
    departures="Features are min-max scaled and the intercept is not penalised. The authors' "
    "ridge overfits small data: ridge, manifold and local_manifold may be 'auto'.",
)
class LDLLDM(Recipe, stored_as="ldl-ldm"):
    """Σ KL + ridge·½‖W‖² + manifold·‖P(I − Z)‖² + local_manifold·Σ_g ‖P_g(I − Z_g)‖².

    Z rebuilds each label from the others, over all rows or within a k-means cluster g of them.
    Where shares are missing, the fit fills them in and Z is found anew, five times.
    """

    ridge: float | str = 1e-3
    manifold: float | str = 1.0
    local_manifold: float | str = 1.0
    n_clusters: int = 10
    max_iter: int = 300
    tol: float = 1e-6

    grids: ClassVar = {"manifold": DECADES[2:], "local_manifold": DECADES[2:]}

    def parts(self, data: TrainingSet) -> Parts:
        annotations, weight = data.annotations, data.weight
        cluster, centres = kmeans(annotations.expected, weight, self.n_clusters, self._rng())
        members = [cluster == number for number in range(len(centres))]

        def around(shares: Array, refills: int) -> Parts:
            local = np.array([label_manifold(shares[rows], weight[rows]) for rows in members])
            forms = self.manifold * label_manifold(shares, weight) + self.local_manifold * local
            loss = SoftmaxLoss(Quadratic(float(forms.any()), forms, cluster))
            if not refills:
                return Parts(loss)
            return Parts(loss, revise=lambda P, _: around(annotations.complete(P), refills - 1))

        return around(annotations.expected, 0 if annotations.hidden is None else _REFILLS)


@publish(
    "LDL-LRR",
    family="label relations",
    citation="Jia, Shen, Li, Lu & Zhu, Label Distribution Learning by Maintaining Label Ranking "
    "Relation, TKDE 2023",
    summary="Softmax regression that also keeps the order of each pair of labels.",
    departures="Features are min-max scaled and the intercept is not penalised. ridge and ranking "
    "may be 'auto'.",
)
class LDLLRR(Recipe, stored_as="ldl-lrr"):
    """Σ KL + ridge·½‖W‖² + ranking·(the mean over rows of a pairwise logistic loss)."""

    ranking: float | str = 1e-3

    grids: ClassVar = {"ranking": (1e-6, *DECADES[:-1])}

    def parts(self, data: TrainingSet) -> Parts:
        return Parts(SoftmaxLoss(PairwiseRanking(float(self.ranking) / data.weight.sum())))
