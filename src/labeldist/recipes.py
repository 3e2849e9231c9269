"""The parts from which a method is made: a model, a loss, penalties and a solver."""

from labeldist.models.recipe import NetworkRecipe, ProjectedRecipe, Recipe
from labeldist.models.recipe_problem import Parts
from labeldist.objectives.objective import Loss, Penalty
from labeldist.objectives.terms import LinearLoss, Quadratic, SoftmaxLoss, Squared, Term
from labeldist.published.registry import publish

__all__ = [
    "LinearLoss",
    "Loss",
    "NetworkRecipe",
    "Parts",
    "Penalty",
    "ProjectedRecipe",
    "Quadratic",
    "Recipe",
    "SoftmaxLoss",
    "Squared",
    "Term",
    "publish",
]
