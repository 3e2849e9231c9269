"""MATLAB and NumPy files: each matrix becomes numbered columns."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from scipy import sparse

from labeldist._base.errors import InputError, listing
from labeldist.io.limits import check_archive, check_shape
from labeldist.io.sheet import Request, Sheet, numbered
from labeldist.io.source import Source
from labeldist.io.spec import TableSpec
from labeldist.targets.convert_cells import fold

MOST_DENSE_CELLS = 50_000_000
_FEATURE_KEYS = ("features", "feature", "x", "data", "fea", "inputs", "embeddings")
_SHARE_KEYS: tuple[str, ...] = ("labels", "labeldistribution", "labeldistributions")
_SHARE_KEYS += ("distribution", "distributions", "label", "d", "y", "target", "targets", "counts")
_BINARY_KEYS = ("logicallabel", "logicallabels", "logical")


def read_mat(source: Source, request: Request) -> Iterator[Sheet]:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    file: Any
    try:
        with source.bytes() as file:
            keys = []
            for key, shape, kind in whosmat(file):
                if kind not in ("cell", "struct", "char", "object", "function"):
                    cells = 1 if kind == "sparse" else int(np.prod(shape, dtype=object))
                    check_shape(source.name, cells, 1)
                    keys.append(key)
            file.seek(0)
            stored = loadmat(file, variable_names=keys, spmatrix=False)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(
            f"{source.name} is a MATLAB 7.3 file, which is not read. In MATLAB, save it with -v7."
        ) from None
    except (MatReadError, ValueError, OSError, TypeError, IndexError, zlib.error) as error:
        raise InputError(f"{source.name} is not a whole MATLAB file ({error}).") from error
    yield matrix_sheet(source.name, {key: stored[key] for key in keys}, request)


def read_numpy(source: Source, request: Request) -> Iterator[Sheet]:
    try:
        with source.bytes() as file:
            is_archive = file.read(2) == b"PK"
            file.seek(0)
            if not is_archive:
                arrays: dict[str, Any] = {"": _read_array(file, source.name)}
            else:
                with ZipFile(file) as archive:
                    check_archive(archive, source.name)
                    arrays = {
                        member.removesuffix(".npy"): _read_array(archive.open(member), source.name)
                        for member in archive.namelist()
                    }
                if {"format", "shape", "data"} <= set(arrays):
                    file.seek(0)
                    arrays = {"": sparse.load_npz(file)}
    except InputError:
        raise
    except (ValueError, BadZipFile, KeyError) as error:
        raise InputError(
            f"{source.name} is not a whole NumPy file of numbers or text ({error}). Pickled "
            "objects are never loaded."
        ) from error
    if len(arrays) == 1:
        (only,) = arrays.values()
        if only.dtype.names:
            yield Sheet(source.name, numbered(pd.DataFrame(only.ravel()), "row"))
            return
        arrays = {"labels" if request.labelled else "features": only}
    yield matrix_sheet(source.name, arrays, request)


def _read_array(file: Any, name: str) -> Any:
    """Read one .npy, after a look at the size that it claims."""
    is_first = np.lib.format.read_magic(file) == (1, 0)
    form = np.lib.format
    shape, _, dtype = (form.read_array_header_1_0 if is_first else form.read_array_header_2_0)(file)
    check_shape(name, int(np.prod(shape, dtype=object)) * max(dtype.itemsize // 8, 1), 1)
    file.seek(0)
    return form.read_array(file, allow_pickle=False)


def matrix_sheet(name: str, arrays: Mapping[str, Any], request: Request) -> Sheet:
    """Lay matrices side by side. The one of features is called "features", whatever its key."""
    arrays = {
        key: array
        for key, array in arrays.items()
        if array.ndim and array.dtype.kind in "biufU" and 0 not in array.shape
    }
    if not arrays:
        raise InputError(f"{name} holds no matrix of numbers.")
    plain = {fold(key).replace(" ", ""): key for key in arrays}
    label_keys = (_BINARY_KEYS if request.target == "binary" else ()) + _SHARE_KEYS + _BINARY_KEYS
    features = next((plain[key] for key in _FEATURE_KEYS if key in plain), None)
    labels = next((plain[key] for key in label_keys if key in plain), None)
    asked = [key for wanted in request.wanted for key in arrays if fold(key) == fold(wanted)]
    lead = asked[0] if asked and not (features and labels in asked) else features or labels
    lead = lead or next(iter(arrays))
    n = _as_rows(arrays[lead], None).shape[0]
    if features and asked and n != arrays[features].shape[0] in arrays[lead].shape:
        n = arrays[features].shape[0]

    frames, matrices, notes = [], {}, []
    nested: dict[str, tuple[str, str]] = {}
    for key, array in arrays.items():
        matrix = _as_rows(array, n)
        if matrix.shape[0] != n:
            if key in asked or (key in (features, labels) and not asked):
                raise InputError(
                    f"In {name}, {key!r} has {matrix.shape[0]:,} rows but {lead!r} has {n:,}. "
                    "Each needs one row for each item."
                )
            continue
        if matrix.shape[0] != array.shape[0] and min(matrix.shape) > 1:
            notes.append(f"{key!r} has one column for each item, so it is transposed.")
        check_shape(name, 1, matrix.shape[1])
        stem = "features" if key == features else key
        columns = [f"{stem}_{at + 1}" for at in range(matrix.shape[1])]
        frames.append(matrix_frame(matrix, columns))
        nested |= {column: (key, column) for column in columns}
        matrices[key] = columns
    if features is None and labels and len(matrices) == 2:
        features = next(key for key in matrices if key != labels)
    if labels is None and request.labelled and not asked:
        notes.append(f"The matrices are {listing(matrices)}.")
    defaults = TableSpec(
        labels=[labels] if labels in matrices else (),
        features=[features] if features in matrices else (),
    )
    frame = numbered(pd.concat(frames, axis=1), "row")
    return Sheet(name, frame, nested, defaults, notes, matrices=matrices)


def _as_rows(array: Any, n: int | None) -> Any:
    """Return a matrix with one row per item: flatten images, and turn one that is on its side."""
    matrix: Any = array if sparse.issparse(array) else array.reshape(len(array), -1)
    return matrix.T if matrix.shape[0] != n and matrix.shape[1] == n else matrix


def matrix_frame(matrix: Any, columns: list[str]) -> pd.DataFrame:
    """Return a frame over a matrix. A large sparse one stays sparse."""
    if isinstance(matrix, np.ndarray):
        return pd.DataFrame(matrix, columns=columns, copy=False)
    if matrix.format in ("csr", "csc"):
        matrix.check_format()  # compiled code trusts the indices, and they come from a file
    matrix = sparse.csc_array(matrix, dtype=float)
    if matrix.shape[0] * matrix.shape[1] <= MOST_DENSE_CELLS:
        return pd.DataFrame(matrix.toarray(), columns=columns, copy=False)
    frame = pd.DataFrame.sparse.from_spmatrix(matrix, columns=columns)
    if frame.iloc[:, 0].dtype.fill_value == 0:
        return frame
    parts = [column.array for _, column in frame.items()]
    for part in parts:
        part.fill_value = 0.0  # some releases of pandas take the cells that are not stored for NaN
    return pd.DataFrame(dict(zip(columns, parts, strict=True)), copy=False)
