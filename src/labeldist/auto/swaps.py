"""How much each feature moves each label's share, for any model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labeldist._base import progress
from labeldist._base.errors import InputError, check_number
from labeldist._base.frames import as_frame, is_sparse_frame
from labeldist._base.sparse_columns import SparseColumns
from labeldist._base.types import Array, TableLike
from labeldist._math.arrays import row_blocks
from labeldist.auto.donors import Runs
from labeldist.metrics.scoring import final_model
from labeldist.models.inputs import as_matrix
from labeldist.targets.annotations import Annotations

LOSS_COLUMN = "rise in KL"
_MOST_ROWS = 2000
_SHORTLIST = 25
_FEWEST_SWAPS = 3
_USUAL_SWAPS = (4000, 16_000)


def importance(
    model: Any,
    X: TableLike,
    y: TableLike = None,
    *,
    target: str | None = None,
    n_swaps: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Give rows another row's value of one feature, and measure how far the prediction moves.

    The frame has a row for each column of ``X`` and a column for each label, holding the mean
    absolute change in that label's share. With annotations ``y``, a last column, "rise in KL",
    says how much worse the predictions get; give held-out rows for that. ``attrs["direction"]``
    runs from −1, where a share always falls as the feature rises, to 1; it is NaN for text.

    About ``n_swaps`` changed rows are predicted. By default there are two for each cell of ``X``,
    but from 4,000 to 16,000. If they are fewer than the cells, half cover all features, with at
    least 3 each, and the rest go to the 25 that then seem strongest.
    """
    if n_swaps is not None:
        check_number("n_swaps", n_swaps, 1, whole=True)
    rng, final = np.random.default_rng(random_state), final_model(model)
    table = _Table.of(X)
    rows = np.arange(table.n_rows)
    truth = None if y is None else final.annotations(y, target)
    if truth is not None:
        if len(truth) != table.n_rows:
            raise InputError(
                f"The features have {table.n_rows} rows and the target has {len(truth)}. Give one "
                "annotation for each row of features."
            )
        rows = rows[truth.usable]
    if len(rows) < 2:
        raise InputError("Importance swaps values between rows, so it needs at least two rows.")
    rows = np.sort(rng.permutation(rows)[:_MOST_ROWS])
    table = table.take(rows)
    before = np.asarray(model.predict(table.as_given(table.cells)))
    tally = _Tally(model, table, before, None if truth is None else truth.view(rows), rng)

    n_swaps = n_swaps or int(np.clip(2 * len(rows) * len(table.names), *_USUAL_SWAPS))
    rates = table.runs.change_rates()
    if rounds := n_swaps // (len(rows) * len(rates)):  # rows that count alike steady the loss
        tally.add(rounds * len(rows) * (rates > 0))
    else:
        tally.add(np.where(rates > 0, _FEWEST_SWAPS + rates * n_swaps / 2 // (rates.sum() or 1), 0))
        strongest = np.argsort(-rates * tally.means("size").sum(axis=1), kind="stable")[:_SHORTLIST]
        counts = np.zeros(len(rates))
        counts[strongest] = n_swaps // 2 // len(strongest)
        tally.add(counts * (rates > 0))

    labels = getattr(final, "labels_", range(before.shape[1]))
    result = pd.DataFrame(rates[:, None] * tally.means("size"), table.names, labels)
    direction = tally.means("trend") / np.maximum(tally.means("size"), 1e-12)
    if truth is not None:
        result.insert(result.shape[1], LOSS_COLUMN, rates * tally.means("loss")[:, 0], True)
    result.attrs["direction"] = direction.tolist()
    return result


@dataclass(frozen=True)
class _Table:
    """Features of any kind: an array, a CSR array, or a frame whose columns differ in type."""

    cells: Any
    names: pd.Index
    is_frame: bool

    @classmethod
    def of(cls, X: TableLike) -> "_Table":
        if isinstance(X, SparseColumns):
            return cls(as_matrix(X), X.columns, False)
        frame = as_frame(X)
        if frame is None:
            matrix = as_matrix(X)
            return cls(matrix, pd.RangeIndex(matrix.shape[1]), False)
        if is_sparse_frame(frame):
            return cls(as_matrix(frame), frame.columns, False)
        is_plain = set(frame.dtypes) == {np.dtype(float)}
        return cls(frame.to_numpy() if is_plain else frame, frame.columns, True)

    @property
    def n_rows(self) -> int:
        return self.cells.shape[0]

    def take(self, rows: Array) -> "_Table":
        is_mixed = isinstance(self.cells, pd.DataFrame)
        return replace(self, cells=self.cells.iloc[rows] if is_mixed else self.cells[rows])

    def as_given(self, cells: Any) -> TableLike:
        if self.is_frame and isinstance(cells, np.ndarray):
            return pd.DataFrame(cells, columns=self.names, copy=False)
        return cells

    @cached_property
    def runs(self) -> Runs:
        return Runs.of(self.cells)

    def swapped(self, rows: Array, donors: Array, columns: Array) -> tuple[TableLike, Array]:
        """Give each row its donor's value in one column. Also return the change in that number."""
        cells, at = self.cells, np.arange(len(rows))
        if isinstance(cells, pd.DataFrame):
            changed, steps = cells.iloc[rows].reset_index(drop=True), np.full(len(rows), np.nan)
            for place in np.unique(columns):
                column, own = cells.iloc[:, place], columns == place
                changed.isetitem(place, column.array.take(np.where(own, donors, rows)))
                if pd.api.types.is_numeric_dtype(column):
                    numbers = column.to_numpy(dtype=float, na_value=np.nan)
                    steps[own] = np.nan_to_num(numbers[donors[own]] - numbers[rows[own]])
            return changed, steps
        new, old = cells[donors, columns], cells[rows, columns]
        changed = cells[rows]
        if sparse.issparse(cells):
            changed.data[changed.indices == np.repeat(columns, np.diff(changed.indptr))] = 0
            changed = changed + sparse.csr_array((new, (at, columns)), changed.shape)
        else:
            changed[at, columns] = new
        return self.as_given(changed), np.nan_to_num(new - old)


class _Tally:
    """Sums, for each feature, over swaps that do change its value."""

    def __init__(
        self,
        model: Any,
        table: _Table,
        before: Array,
        truth: Annotations | None,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._table, self._before, self._truth = model, table, before, truth
        self._rng, self._counts = rng, np.zeros(len(table.names))
        self._loss_before = np.zeros(table.n_rows) if truth is None else truth.loss(before)
        shape = (len(table.names), before.shape[1])
        self._sums = {name: np.zeros(shape) for name in ("size", "trend", "loss")}

    def means(self, name: str) -> Array:
        return self._sums[name] / np.maximum(self._counts, 1)[:, None]

    def add(self, counts: Array) -> None:
        counts, table = counts.astype(int), self._table
        if not counts.any():
            return
        columns, rows, donors = table.runs.draw(counts, self._rng)
        width = max(table.cells.size // table.n_rows, 500, 30 * self._before.shape[1])
        blocks = list(row_blocks(len(rows), width, 1 << 22))
        with progress.task("Swapping features, batch", len(blocks)) as advance:
            for block in blocks:
                changed, steps = table.swapped(rows[block], donors[block], columns[block])
                after = np.asarray(self._model.predict(changed))
                moves = after - self._before[rows[block]]
                found = {"size": np.abs(moves), "trend": moves * np.sign(steps)[:, None]}
                if self._truth is not None:
                    loss = self._truth.view(rows[block]).loss(after)
                    found["loss"] = (loss - self._loss_before[rows[block]])[:, None]
                changed_columns, starts = np.unique(columns[block], return_index=True)
                for name, values in found.items():
                    self._sums[name][changed_columns] += np.add.reduceat(values, starts)
                advance()
        self._counts += counts
