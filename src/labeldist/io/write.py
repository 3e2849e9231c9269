"""Writing a table, whole or in chunks, in the format that its suffix names."""

import gzip
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pandas as pd

from labeldist._base.errors import InputError, import_extra, listing
from labeldist._base.files import PathLike, replacing
from labeldist.targets.convert_cells import cell_text

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767
_ROWS_AT_ONCE = 5000
_PLAIN_NUMBERS = tuple(map(np.dtype, (np.float64, np.int64, np.float32, np.int32)))
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]\s*\S")
_SIGNED_NUMBER = re.compile(r"\s*[-+][\d.,]+([eE][-+]?\d+)?%?\s*")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Frames = Iterator[pd.DataFrame]


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None = None) -> None:
    """Write a frame, or frames with the same columns, without the index.

    The suffix picks CSV, TSV, JSON Lines, JSON (each also with .gz), Parquet or xlsx. Without a
    path, CSV goes to standard output. A file is written whole or not at all. Text stays text: in
    CSV, a cell that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    frames = iter([table] if isinstance(table, pd.DataFrame) else table)
    if path is None or str(path) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")
        _write_delimited(_checked(frames), sys.stdout, ",")
        return
    suffix, packed = output_format(path)
    with replacing(path) as draft:
        if suffix in _BINARY:
            _BINARY[suffix](_checked(frames), draft)
        else:
            opener: Any = gzip.open if packed else open
            with opener(draft, "wt", encoding="utf-8", newline="") as text:
                _TEXT[suffix](_checked(frames), text)


def output_format(path: PathLike) -> tuple[str, bool]:
    """Return the suffix that names the format and whether to compress. Refuse an unknown one."""
    name = Path(path).name.lower()
    suffix, packed = Path(name.removesuffix(".gz")).suffix or ".csv", name.endswith(".gz")
    if suffix not in _TEXT and (packed or suffix not in _BINARY):
        raise InputError(
            f"{path} does not end in a format that can be written. "
            f"Choose from {listing([*_TEXT, *_BINARY])}."
        )
    return suffix, packed


def _checked(frames: Frames) -> Frames:
    """Fetch the first frame before any output is made, and refuse names that clash."""
    first = next(frames, None)
    if first is None:
        raise InputError("There are no rows to write.")
    if first.columns.has_duplicates:
        twice = first.columns[first.columns.duplicated()][0]
        raise InputError(f"Two columns of the output would be called {twice!r}. Rename one.")
    return chain([first], frames)


def _in_blocks(frames: Frames) -> Frames:
    for frame in frames:
        for start in range(0, max(len(frame), 1), _ROWS_AT_ONCE):
            yield frame.iloc[start : start + _ROWS_AT_ONCE]


def _values(column: pd.Series) -> list[Any]:
    """Return a column as Python values, with None for a missing one."""
    values = column.tolist()
    for at in np.flatnonzero(column.isna().to_numpy()):
        values[at] = None
    return values


def _text(value: Any) -> str:
    return value if isinstance(value, str) else cell_text(value)


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _write_delimited(frames: Frames, text: IO[str], separator: str) -> None:
    on_screen = text.isatty()
    needs_quotes = re.compile(f'[{separator}"\r\n]').search

    def safe(value: Any) -> str:
        cell = _inert(_text(value))
        cell = _CONTROL.sub(lambda found: repr(found[0])[1:-1], cell) if on_screen else cell
        return '"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell

    def number(value: Any) -> str:
        return "" if value is None else str(value)

    for at, frame in enumerate(_in_blocks(frames)):
        columns = (
            _spelled(column, number if column.dtype.kind in "iuf" else safe)
            for _, column in frame.items()
        )
        rows = chain([] if at else [map(safe, frame.columns)], zip(*columns, strict=True))
        # Readers skip an empty line, so a row of one empty cell is quoted.
        text.write("".join([(separator.join(row) or '""') + "\n" for row in rows]))
    text.flush()


def _spelled(column: pd.Series, spell: Callable[[Any], str]) -> list[str]:
    """Apply ``spell`` to each cell but finite numbers, which orjson writes in full far faster."""
    if not (len(column) and column.dtype in _PLAIN_NUMBERS):
        return list(map(spell, _values(column)))
    values = np.ascontiguousarray(column.to_numpy())
    texts = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()[1:-1].split(",")
    missing = spell(None)
    for at in np.flatnonzero(np.isnan(values)).tolist():
        texts[at] = missing
    for at in np.flatnonzero(np.isinf(values)).tolist():
        texts[at] = spell(values[at].item())
    return texts


def _json_rows(frames: Frames) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, default=_json_value).encode
    for frame in _in_blocks(frames):
        fields = (encode(str(name)).replace("%", "%%") + ": %s" for name in frame.columns)
        row = "{" + ", ".join(fields) + "}"
        columns = (_spelled(column, encode) for _, column in frame.items())
        yield from map(row.__mod__, zip(*columns, strict=True))


def _json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else cell_text(value)


def _write_json(frames: Frames, text: IO[str]) -> None:
    text.write("[")
    text.writelines(("\n" if not at else ",\n") + row for at, row in enumerate(_json_rows(frames)))
    text.write("\n]\n")


def _write_json_lines(frames: Frames, text: IO[str]) -> None:
    text.writelines(row + "\n" for row in _json_rows(frames))


def _write_parquet(frames: Frames, path: Path) -> None:
    arrow = import_extra("pyarrow", "parquet", "Writing Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "Writing Parquet")

    def converted(frame: pd.DataFrame) -> Any:
        columns = {
            str(name): arrow.array(
                [v if v is None else _text(v) for v in _values(column)], "string"
            )
            if column.dtype == object
            else arrow.array(
                column.to_numpy() if isinstance(column.dtype, pd.SparseDtype) else column
            )
            for name, column in frame.items()
        }
        return arrow.table(columns)

    first = converted(next(frames))
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for frame in frames:
            try:
                writer.write_table(converted(frame).cast(first.schema))
            except arrow.ArrowException as error:
                raise InputError(
                    f"A column changes its type part of the way down ({error}), which Parquet "
                    "cannot hold. Write CSV or JSON Lines."
                ) from error


def _write_workbook(frames: Frames, path: Path) -> None:
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet, row = book.add_worksheet(), 0
        for frame in _in_blocks(frames):
            if row + len(frame) + (not row) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
                raise InputError(
                    f"A worksheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and "
                    "this table has more. Write CSV or Parquet."
                )
            rows: Iterable[Any] = zip(*(_values(c) for _, c in frame.items()), strict=True)
            for cells in rows if row else chain([map(str, frame.columns)], rows):
                for column, value in enumerate(cells):
                    _write_cell(sheet, row, column, value)
                row += 1


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if value is None:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, float | Decimal) or (isinstance(value, int) and abs(value) < 10**15):
        sheet.write_number(row, column, value)
    elif len(text := _text(value)) > _SHEET_CELL_LENGTH:
        raise InputError(
            f"Row {row + 1} has a text of {len(text):,} characters, and a worksheet's cell holds "
            f"{_SHEET_CELL_LENGTH:,}. Write CSV or Parquet."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):  # the library would take it as markup
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)


_TEXT: dict[str, Callable[[Frames, IO[str]], None]] = {
    ".csv": lambda frames, text: _write_delimited(frames, text, ","),
    ".tsv": lambda frames, text: _write_delimited(frames, text, "\t"),
    ".txt": lambda frames, text: _write_delimited(frames, text, ","),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": _write_json,
}
_BINARY = {".parquet": _write_parquet, ".xlsx": _write_workbook}
