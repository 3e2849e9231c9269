"""Reading a column's cells as numbers, dates or text, whatever its dtype."""

import unicodedata
from collections.abc import Sequence
from typing import NoReturn

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype, is_timedelta64_dtype

from labeldist._base.errors import InputError, listing, nearest, row_name
from labeldist._base.types import Array, TableLike


def as_frame(X: TableLike, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return a pandas frame with distinct text headings. ``names`` head a plain array."""
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if not isinstance(X, pd.DataFrame):
        X = _to_pandas(X, names)
    if X.columns.inferred_type != "string":
        X = X.rename(columns=str)
    if X.columns.has_duplicates:
        twice = X.columns[X.columns.duplicated()].unique()
        raise InputError(f"More than one column is called {listing(twice)}. Rename or drop one.")
    return X


def _to_pandas(X: TableLike, names: Sequence[str] | None) -> pd.DataFrame:
    if not isinstance(X, np.ndarray | list):
        other = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(other, nw.DataFrame):
            return pd.DataFrame({name: other[name].to_numpy() for name in other.columns})
    frame = pd.DataFrame(X, copy=False)
    if not isinstance(frame.columns, pd.RangeIndex):
        return frame
    if names is None:
        names = [f"x{j}" for j in range(frame.shape[1])]
    if len(names) != frame.shape[1]:
        raise InputError(
            f"X has {frame.shape[1]} features, but the model was fitted on {len(names)}. "
            "Pass the same columns in the same order, or a data frame."
        )
    return frame.set_axis(list(names), axis=1)


def named_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return these columns. A heading may differ in letter case or stray spaces."""
    positions = frame.columns.get_indexer(pd.Index(names))
    absent = np.flatnonzero(positions < 0)
    if absent.size:
        spare = np.setdiff1d(np.arange(frame.shape[1]), positions)
        by_key = {fold(frame.columns[j]): j for j in spare}
        positions[absent] = [by_key.pop(fold(names[i]), -1) for i in absent]
        if lacking := [names[i] for i in absent if positions[i] < 0]:
            hint = nearest(lacking[0], frame.columns[spare]) if spare.size else ""
            raise InputError(
                f"The model needs the column{'s' * (len(lacking) > 1)} {listing(lacking)}, which "
                f"the data lacks. {hint if hint.startswith('Did') else 'Add it, even if empty.'}"
            )
    return frame.iloc[:, positions].set_axis(list(names), axis=1)


def fold(text: str) -> str:
    """Remove the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def distinct_texts(column: pd.Series) -> tuple[Array, list[str]]:
    """Return each row's position in a list of the column's values. An empty cell is ""."""
    codes, values = pd.factorize(column)
    # An empty cell turns a column of whole numbers into floats, and 7.0 must still match 7.
    texts = [
        str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
        for value in values.tolist()
    ]
    if (codes < 0).any():
        return np.where(codes < 0, len(texts), codes), [*texts, ""]
    return codes, texts


def folded_counts(column: pd.Series) -> pd.Series:
    """Count the rows of each folded value, the commonest first."""
    codes, texts = distinct_texts(column)
    counts = pd.Series(np.bincount(codes, minlength=len(texts)), index=list(map(fold, texts)))
    return counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")


def numbers(frame: pd.DataFrame) -> Array:
    """Return the cells as a new array of floats, with NaN for an empty one."""
    if others := [name for name, dtype in frame.dtypes.items() if not is_numeric_dtype(dtype)]:
        frame = frame.assign(**{name: _parse_numbers(frame[name]) for name in others})
    values = frame.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if np.isinf(values).any():
        name = frame.columns[np.isinf(values).any(axis=0).argmax()]
        refuse(frame[name], np.isinf(frame[name].to_numpy(float)), "is not a finite number")
    return values


def _parse_numbers(column: pd.Series) -> pd.Series:
    if is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    parsed = pd.to_numeric(column.astype(object), errors="coerce")
    _refuse_unread(column, parsed, "is not a number")
    return parsed.astype(float)


def dates(column: pd.Series) -> pd.Series:
    """Return the cells as times in UTC, without a zone. Text must be written as 2024-12-31."""
    if not is_datetime64_any_dtype(column):
        parsed = pd.to_datetime(column.astype(object), format="ISO8601", errors="coerce", utc=True)
        _refuse_unread(column, parsed, "is not a date such as 2024-12-31")
        column = parsed
    return column if column.dt.tz is None else column.dt.tz_convert(None)


def _refuse_unread(column: pd.Series, parsed: pd.Series, cause: str) -> None:
    unread = column[parsed.isna().to_numpy() & column.notna().to_numpy()]
    filled = (unread.astype(str).str.strip() != "").to_numpy()
    if filled.any():
        refuse(unread, filled, cause)


def refuse(
    column: pd.Series, faulty: Array, cause: str, fix: str = "Correct the cell, or leave it empty."
) -> NoReturn:
    """Raise an error that names the first faulty cell."""
    first = int(np.argmax(faulty))
    raise InputError(
        f"{row_name(column.index, first).capitalize()}, column {column.name!r}: "
        f"{str(column.iloc[first])[:200]!r} {cause}. {fix}"
    )
