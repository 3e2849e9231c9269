"""CSV, TSV and their kin, whole or in chunks."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from labeldist._base.errors import InputError
from labeldist._base.types import Array
from labeldist.io.cells import CODE
from labeldist.io.limits import MAX_LINE_CHARACTERS, check_shape
from labeldist.io.names import Names
from labeldist.io.numbers import MISSING, PLAIN, file_decimal, is_missing, read_number
from labeldist.io.readers.header import (
    TOP_ROWS,
    Grid,
    Header,
    drop_empty_rows,
    drop_footer,
    find_header,
)
from labeldist.io.sheet import Request, Sheet
from labeldist.io.source import Source
from labeldist.targets.convert_cells import cell_text

_SNIFFED_CHARACTERS = 20_000
_SNIFFED_LINES = 100
_TOP_CELLS = 20_000
_SHORT_BYTES = np.dtype("S16")


def read_delimited(source: Source, request: Request) -> Iterator[Sheet]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    separator = request.options.separator or _find_separator(source)
    top, line_ends = _top_rows(source, separator)
    header = find_header(source.name, top, request)
    samples = list(zip_longest(*top[header.end :], fillvalue=""))
    samples += [()] * (len(header.names) - len(samples))
    # Only with semicolons is 1.234 as likely to be a thousand as it is to be about one.
    in_doubt = separator == ";" or (separator != "," and any("," in "".join(c) for c in samples))
    decimal = request.options.decimal or file_decimal(samples, None if in_doubt else ".")
    lines_above = line_ends[min(header.end, len(top)) - 1] if header.end else 0
    body = _Body(source, request, header, separator, lines_above)

    notes = header.notes
    for frame, is_last in _with_last(body.frames(samples, decimal)):
        if is_last:
            frame, footer = drop_footer(frame)
            notes = notes + footer
        frame = body.check_widths(frame)
        yield Sheet(
            source.name,
            frame,
            header.nested,
            notes=notes,
            decimal=decimal,
            unnamed=header.unnamed,
            repeated=header.repeated,
        )
        notes = []


def _find_separator(source: Source) -> str:
    with source.text() as text:
        lines = text.read(_SNIFFED_CHARACTERS).replace("\0", "").split("\n")
    sample = "\n".join(lines[:-1][:_SNIFFED_LINES] if len(lines) > 2 else lines)
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    return (dialect and dialect.delimiter) or ","


def _records(text: Any, separator: str) -> Any:
    return csv.reader(text, delimiter=separator, skipinitialspace=True)


def _top_rows(source: Source, separator: str) -> tuple[Grid, list[int]]:
    """Return the first rows, and the line on which each ends."""
    top, line_ends, cells = [], [], 0
    with source.text() as text:
        records = _records(text, separator)
        try:
            for row in islice(records, TOP_ROWS):
                check_shape(source.name, 1, len(row))
                top.append([cell_text(cell) for cell in row])
                line_ends.append(records.line_num)
                cells += len(row)
                if cells > _TOP_CELLS and len(top) > 10:
                    break
        except csv.Error as error:
            raise InputError(f"{source.name}, line {records.line_num}: {error}.") from error
    return top, line_ends


def _with_last(frames: Iterator[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, bool]]:
    current = next(frames)
    for following in frames:
        if len(following) > 3:
            yield current, False
            current = following
        elif len(following):  # a footer is judged beside the rows above it
            current = pd.concat([current, following])
    yield current, True


@dataclass
class _Body:
    """The rows below the header."""

    source: Source
    request: Request
    header: Header
    separator: str
    lines_above: int
    _lengths: Iterator[tuple[int, int]] | None = None

    def frames(
        self, samples: Sequence[Sequence[str]], decimal: str | None
    ) -> Iterator[pd.DataFrame]:
        """Yield the cells, with one spare column that catches what a row has too many."""
        names = [*self.header.names, "\0"]
        rows = self.request.chunk_rows(len(names))
        types, missing = self._column_types(samples, whole=rows is None)
        if rows is None:
            (frame,) = self._parse(names, types, missing, decimal, None)
            short = [name for name, dtype in types.items() if dtype is _SHORT_BYTES]
            unpacked = {name: _from_short_bytes(frame[name].to_numpy()) for name in short}
            if any(column is None for column in unpacked.values()):
                types |= dict.fromkeys(short, "str")
                (frame,) = self._parse(names, types, missing, decimal, None)
            else:
                for name, column in unpacked.items():
                    frame[name] = column
            frames: Iterator[pd.DataFrame] = iter([frame])
        else:
            frames = self._parse(names, types, missing, decimal, rows)
        line = self.lines_above + 1
        with_quotes = self._has_quotes()
        for frame in frames:
            heights = _heights(frame) if with_quotes else None
            if heights is None:
                frame.index = pd.RangeIndex(line, line + len(frame), name="line")
            else:
                frame.index = pd.Index(line + np.cumsum(heights) - heights, name="line")
            line += len(frame) if heights is None else int(heights.sum())
            if len(names) > 2 or self.request.labelled:
                yield drop_empty_rows(frame)
            else:  # with a single column, an empty line is the only way to write a missing value
                yield frame.loc[: frame.last_valid_index()] if rows is None else frame

    def _has_quotes(self) -> bool:
        with self.source.bytes() as file:
            return any(b'"' in block for block in iter(lambda: file.read(1 << 20), b""))

    def _column_types(
        self, samples: Sequence[Sequence[str]], *, whole: bool
    ) -> tuple[dict[str, Any], dict[str, Sequence[str]]]:
        """Let pandas read numbers where that loses nothing, since it is far quicker at it."""
        verbatim = set(
            Names(self.header.names, self.header.nested).match_all(self.request.verbatim)
        )
        types: dict[str, Any] = {}
        missing: dict[str, Sequence[str]] = {"\0": [""]}
        for name, sample in zip(self.header.names, samples, strict=True):
            cells = [cell for cell in set(sample) if not is_missing(cell)]
            numeric = all(PLAIN.fullmatch(cell.replace(",", ".")) for cell in cells)
            missing[name] = [""]
            if name not in verbatim and not any(map(CODE.fullmatch, cells)):
                missing[name] = MISSING if numeric and cells else [""]
            elif whole and numeric and cells and max(map(len, cells)) < 12:
                types[name] = _SHORT_BYTES
            elif not whole or all(map(read_number, cells)):
                types[name] = "str"  # otherwise a word in the column already makes it text
        return types, missing

    def _parse(
        self,
        names: list[str],
        types: dict[str, Any],
        missing: dict[str, Sequence[str]],
        decimal: str | None,
        rows: int | None,
    ) -> Iterator[pd.DataFrame]:
        with self.source.text() as text:
            for _ in range(self.lines_above):
                text.readline()
            try:
                with pd.read_csv(
                    text,
                    sep=self.separator,
                    decimal=decimal or ",",  # in doubt, 1.234 must stay text until it is settled
                    header=None,
                    names=names,
                    index_col=False,
                    dtype=types or None,
                    keep_default_na=False,
                    na_values=missing,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    iterator=True,
                    chunksize=rows,
                ) as chunks:
                    while True:
                        with warnings.catch_warnings(
                            action="error", category=pd.errors.ParserWarning
                        ):
                            frame = next(chunks, None)
                        if frame is None:
                            return
                        yield frame
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                raise self._explain(error) from error

    def _explain(self, error: Exception) -> InputError:
        lengths = list(self._row_lengths()) if re.search("EOF", str(error)) else None
        if lengths:
            return InputError(
                f"{self.source.name}, line {lengths[-1][0]}: a quote opens and never closes. The "
                'file may be cut off; a quote inside a cell is written twice ("").'
            )
        for line, length in self._row_lengths():
            if length > len(self.header.names):
                return self._too_long(line)
        return InputError(f"{self.source.name} is not a table of separated values ({error}).")

    def _too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.source.name}, line {line} has more cells than the header's "
            f"{self.header.width}. Put quotes around a cell that holds {self.separator!r}, or "
            "give --separator or --header-row."
        )

    def _row_lengths(self) -> Iterator[tuple[int, int]]:
        """Yield the first line and the number of cells of every row below the header."""
        with self.source.text() as text:
            records, line = _records(text, self.separator), 1
            try:
                for row in records:
                    if line > self.lines_above:
                        yield line, len(row)
                    line = records.line_num + 1
            except csv.Error as error:
                raise InputError(f"{self.source.name}, line {line}: {error}.") from error

    def check_widths(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Refuse rows whose cells do not line up with the header, and drop the spare columns."""
        width = self.header.width
        extra = drop_empty_rows(frame.iloc[:, width:])
        if len(extra):
            raise self._too_long(extra.index[0])
        frame = frame.iloc[:, :width]
        named = [at for at, name in enumerate(frame) if name not in self.header.unnamed]
        if self.request.short_rows or len(named) < 2:
            return frame
        # pandas pads a short row silently. Only a row whose last cell is empty can be one.
        suspects = frame.index[frame.iloc[:, named[-1]].isna().to_numpy()]
        self._lengths = self._lengths or self._row_lengths()
        lengths = {}
        for suspect in suspects:
            lengths[suspect] = next((n for line, n in self._lengths if line >= suspect), width)
        short = [line for line, length in lengths.items() if length <= named[-1]]
        omits_empty_ends = len(short) == len(suspects) > 2
        if short and not omits_empty_ends:
            raise InputError(
                f"{self.source.name}, line {short[0]} has {lengths[short[0]]} of the header's "
                f"{width} cells. The file may be cut off. If the rest are empty, add a "
                f"{self.separator!r} for each."
            )
        return frame


def _from_short_bytes(cells: Array) -> Any:
    """Return fixed-width bytes as categories, or None if a cell may have been cut short.

    Ids and ratings are read this way to keep 007 apart from 7 without a string for every row.
    """
    words = np.ascontiguousarray(cells, dtype=_SHORT_BYTES).view("<u8").reshape(-1, 2)
    if (
        words[:, 1].max(initial=0) >> 56
        or np.bitwise_or.reduce(words, axis=None) & 0x8080808080808080
    ):
        return None
    codes, distinct = pd.factorize(words[:, 0])
    if words[:, 1].any():
        ends, distinct_ends = pd.factorize(words[:, 1])
        codes, distinct = pd.factorize(codes * len(distinct_ends) + ends)
    example = np.empty(len(distinct), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    texts = words[example].view(_SHORT_BYTES).ravel()
    if (blank := np.flatnonzero(texts == b"")).size:
        texts = np.delete(texts, blank)
        codes = np.where(codes == blank[0], -1, codes - (codes > blank[0]))
    return pd.array(texts.astype(str), dtype="str").take(codes, allow_fill=True)


def _heights(frame: pd.DataFrame) -> Array | None:
    """Return how many lines each row spans, or None if no cell holds a line break."""
    heights = None
    for name in frame.columns[[dtype == "str" for dtype in frame.dtypes]]:
        if frame[name].str.contains("\n", regex=False).any():
            breaks = frame[name].str.count("\n").fillna(0).to_numpy(int)
            heights = breaks + (1 if heights is None else heights)
    return heights
