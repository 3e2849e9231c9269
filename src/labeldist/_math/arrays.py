"""One array code for NumPy and PyTorch: the namespace, devices and row blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from labeldist._base.errors import InputError, import_extra
from labeldist._base.types import Array, Matrix, Tensor


def namespace(array: Tensor) -> Any:
    """Return the module whose functions apply to ``array``."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    return import_extra("array_api_compat.torch", "torch", "Computing on tensors")


def check_device(device: str) -> None:
    """Refuse a device that is not there. "torch" is PyTorch on the CPU, "cpu" is NumPy."""
    if device == "cpu":
        return
    kind, _, number = str(device).partition(":")
    if kind not in ("cuda", "torch") or (number and not number.isdigit()):
        raise InputError(f"device={device!r} is not known. Choose 'cpu', 'cuda' or 'cuda:N'.")
    torch = import_extra("torch", "torch", f"device={device!r}")
    import_extra("array_api_compat", "torch", f"device={device!r}")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device={device!r} was asked for, but PyTorch {torch.__version__} finds "
            f"{torch.cuda.device_count()} GPUs. Install a CUDA build of PyTorch on a machine with "
            "a GPU, or use device='cpu'."
        )


def to_device(array: Any, device: str) -> Tensor:
    """Move a dense or sparse array to ``device``, keeping its number type and memory order."""
    if device == "cpu" or not (isinstance(array, np.ndarray) or sparse.issparse(array)):
        return array
    import torch

    if sparse.issparse(array):
        cells = array.tocoo()
        places = to_device(np.stack(cells.coords).astype(np.int64), device)
        values = to_device(cells.data, device)
        with torch.sparse.check_sparse_tensor_invariants():
            return torch.sparse_coo_tensor(places, values, cells.shape).coalesce()
    # PyTorch refuses negative strides, and warns of read-only memory.
    if not array.flags.writeable or min(array.strides, default=0) < 0:
        array = array.copy(order="K")
    return torch.from_numpy(array).to("cpu" if device == "torch" else device)


def dense(X: Matrix) -> Array:
    """Return a sparse matrix as a dense array, and anything else as it is."""
    return X.toarray() if sparse.issparse(X) else X


def take_rows(X: Matrix, rows: slice | Array) -> Matrix:
    """Return X[rows], without the copy that SciPy makes even when they are all the rows."""
    return X if isinstance(rows, slice) and rows == slice(0, X.shape[0]) else X[rows]


def to_numpy(array: Tensor) -> Array:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def like(array: Array, model: Tensor) -> Tensor:
    """Return a NumPy array with the library, device and number type of ``model``."""
    if isinstance(model, np.ndarray):
        return array.astype(model.dtype, copy=False)
    return to_device(np.asarray(array), "torch").to(model.device).to(model.dtype)


def indices_like(indices: Array, model: Tensor) -> Tensor:
    """Return NumPy integers in the form that indexes ``model``."""
    if isinstance(model, np.ndarray):
        return indices
    return to_device(indices, "torch").to(model.device).long()


def column_major(array: Tensor) -> Tensor:
    """Return a copy whose first axis varies fastest in memory."""
    if isinstance(array, np.ndarray):
        return array.copy(order="F")
    reverse = tuple(range(array.ndim))[::-1]
    return array.new_empty(array.shape[::-1]).permute(reverse).copy_(array)


def row_blocks(n_rows: int, row_size: int, cells: int = 1 << 20) -> Iterator[slice]:
    """Split the rows into near-equal blocks of at most about ``cells`` numbers each."""
    count = max(1, min(n_rows, -(-n_rows * row_size // cells)))
    for block in range(count):
        yield slice(block * n_rows // count, (block + 1) * n_rows // count)
