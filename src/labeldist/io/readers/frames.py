"""Tables whose columns already have types: data frames and Parquet files."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from labeldist._base.errors import InputError, import_extra
from labeldist.io.limits import check_shape
from labeldist.io.readers.header import unique_names
from labeldist.io.sheet import Request, Sheet, numbered
from labeldist.io.source import Source
from labeldist.targets.convert_cells import cell_text


def frame_sheet(
    source: str, frame: pd.DataFrame, nested: dict[str, tuple[str, str]] | None = None
) -> Sheet:
    names, unnamed, repeated = unique_names([cell_text(name) for name in frame.columns])
    frame = frame.set_axis(names, axis=1)
    return Sheet(source, frame, nested or {}, unnamed=unnamed, repeated=repeated)


def read_parquet(source: Source, request: Request) -> Iterator[Sheet]:
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "Reading Parquet")
    try:
        with source.bytes() as stream:
            file = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            n, width = file.metadata.num_rows, file.metadata.num_columns
            rows = request.chunk_rows(width)
            check_shape(source.name, rows or n, width)
            if rows and n:
                batches = file.iter_batches(rows, use_threads=False)
                tables = (arrow.Table.from_batches([batch]) for batch in batches)
            else:
                tables = (whole for whole in [file.read()])
            first = 1
            for table in tables:
                yield _arrow_sheet(source.name, table, first, arrow)
                first += table.num_rows
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{source.name} is not a whole Parquet file ({error}).") from error


def _arrow_sheet(source: str, table: Any, first: int, arrow: Any) -> Sheet:
    own = set(table.column_names)
    while any(arrow.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    nested = {name: name.rpartition(".")[::2] for name in table.column_names if name not in own}
    saved_index = [name for name in table.column_names if name.startswith("__index_level_")]
    whole = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}  # ids stay exact
    table = table.drop_columns(saved_index).replace_schema_metadata(None)
    frame = table.to_pandas(types_mapper=whole.get, split_blocks=table.num_rows > table.num_columns)
    return frame_sheet(source, numbered(frame, "row", first), nested)


def typed_cells(cells: list[Any]) -> Any:
    """Return Python values as a column: of numbers if all are, and otherwise as they are."""
    kinds = set(map(type, cells))
    try:
        if kinds == {int, type(None)}:
            return pd.array(cells, dtype="Int64")
        if kinds <= {int, float, type(None)}:
            return np.array(cells, dtype=np.int64 if kinds == {int} else np.float64)
    except (OverflowError, TypeError):  # a whole number past 64 bits
        pass
    return pd.Series(cells, dtype=object).array
