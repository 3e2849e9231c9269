"""Type names. Shapes use n for rows, q for features and m for labels."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""Checked features: a NumPy array or a SciPy CSR array."""
Tensor: TypeAlias = Any
"""A NumPy array or a PyTorch tensor."""
TableLike: TypeAlias = Any
"""What a user passes: an array, a nested list, a sparse matrix or a data frame."""
