"""The field's standard data sets by name, and generated data with a known truth."""

from labeldist.datasets.dataset import Dataset
from labeldist.datasets.generators import GeneratedData, generate
from labeldist.datasets.standard import load, names

__all__ = ["Dataset", "GeneratedData", "generate", "load", "names"]
