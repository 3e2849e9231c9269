"""The rows of a CSV file below its header, whole or in chunks."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.errors import DtypeWarning, ParserError, ParserWarning

from labeldist._base.errors import InputError
from labeldist._base.types import Array
from labeldist.io.cells import CODE
from labeldist.io.names import Names
from labeldist.io.numbers import MISSING, PLAIN, is_missing, read_number
from labeldist.io.readers.header import Header, drop_empty_rows
from labeldist.io.readers.number_runs import (
    BLOCK_CHARACTERS,
    IrregularError,
    NumberRun,
    in_blocks,
    longest_run,
    spliced,
)
from labeldist.io.sheet import Request
from labeldist.io.source import Source

SEPARATORS = ",;\t|"
_SPARE = ""  # no column of a header is left with this name
_NO_MARK = "\x1e"  # leaves 1.234 and 1,234 as text, for their column to settle
_BLOCK = 1 << 18
_AMOUNT = re.compile(f"(?!(?:{CODE.pattern})$){PLAIN.pattern}", re.ASCII)
_MARKS = frozenset(MISSING)
_SHORTEST_RUN = 100  # pandas reads fewer columns as quickly one by one


def records(text: IO[str], separator: str) -> Any:
    return csv.reader(text, delimiter=separator, skipinitialspace=True)


@dataclass
class Body:
    source: Source
    request: Request
    header: Header
    separator: str
    decimal: str | None
    lines_above: int

    def __post_init__(self) -> None:
        # pandas gives a short row, an empty cell and a missing mark alike, so rows in doubt are
        # looked up in the text. These read nothing until they are asked.
        self._empty_rows, self._short_rows = self._rows(), self._rows()
        self._has_marks = False

    def frames(self, samples: Sequence[Sequence[str]]) -> Iterator[pd.DataFrame]:
        """Yield the cells. Where rows may differ in length, a spare column catches the excess."""
        line = self.lines_above + 1
        for frame in self._cells(*self._column_types(samples)):
            heights = _heights(frame) if self.source.survey.has_quotes else None
            if heights is None:
                frame.index = pd.RangeIndex(line, line + len(frame), name="line")
            else:
                frame.index = pd.Index(line + np.cumsum(heights) - heights, name="line")
            line += len(frame) if heights is None else int(heights.sum())
            yield frame

    def _cells(
        self, texts: dict[str, str], missing: dict[str, Sequence[str]]
    ) -> Iterator[pd.DataFrame]:
        names, skipped = self.header.names, self.lines_above
        rows = self.request.chunk_rows(len(names))
        run = longest_run(missing[name] is MISSING for name in names)
        if self.separator in SEPARATORS and len(run) >= _SHORTEST_RUN:
            try:
                for blocks in self._blocks(rows):
                    frame = self._around_run(blocks, run, texts, missing)
                    skipped += len(frame)
                    yield frame
                return
            except IrregularError:
                pass  # pandas reads on from the last regular chunk
        if rows is None:
            yield self._whole(texts, missing)
        else:
            yield from self._parse(list(texts), missing, rows, skipped, careful=True)

    def _blocks(self, rows: int | None) -> Iterator[Iterator[str]]:
        """Yield the text of each chunk, in blocks of whole lines."""
        with self.source.text() as text:
            for _ in range(self.lines_above):
                text.readline()
            if rows is None:
                yield iter(lambda: text.read(BLOCK_CHARACTERS) + text.readline(), "")
            while rows and (lines := list(islice(text, rows))):
                yield in_blocks(lines)

    def _around_run(
        self,
        blocks: Iterator[str],
        run: range,
        texts: dict[str, str],
        missing: dict[str, Sequence[str]],
    ) -> pd.DataFrame:
        names, others = self.header.names, pd.DataFrame()
        reader = NumberRun(run, len(names), self.separator, self.decimal or _NO_MARK, MISSING)
        numbers, rest = reader.read(map(self._padded, blocks))
        if rest:
            own = [*names[: run.start], *names[run.stop :]]
            text = "\n".join([*rest, ""])
            if '"' in text:  # then a cut may have gone through a cell
                rows = csv.reader(
                    rest, delimiter=self.separator, skipinitialspace=True, strict=True
                )
                try:
                    widths = [len(cells) or 1 for cells in rows]
                except csv.Error as error:
                    raise IrregularError from error
                if widths != [len(own)] * len(rest):
                    raise IrregularError
            (others,) = self._read(io.StringIO(text), own, list(texts), missing, None, careful=True)
        return spliced(others, numbers, run, names)

    def _padded(self, block: str) -> str:
        """End the last line, and give empty lines at the end their separators."""
        if block[-1] == "\n" != block[-2:-1]:
            return block
        lines = block.rstrip("\n")
        empty = self.separator * (len(self.header.names) - 1) + "\n"
        return lines + "\n" + empty * (len(block) - len(lines) - 1)

    def drop_empty(self, frame: pd.DataFrame, is_last: bool) -> tuple[pd.DataFrame, list[str]]:
        """Drop the rows that only space a table out, and keep those of missing values."""
        filled = drop_empty_rows(frame, has_spaces=self.source.survey.has_spaces)
        if len(filled) == len(frame):
            return frame, []
        width = self.header.width
        has_gaps = width <= 2 or filled.iloc[:, :width].isna().any().all()
        may_be_data = has_gaps and not self.request.labelled
        end = filled.index.max() if is_last and len(filled) else 0 if is_last else np.inf
        dropped, spacers = [], []
        for line in frame.index.difference(filled.index):
            cells = self._written(line, self._empty_rows) if self._has_marks or may_be_data else []
            is_inside = line < end
            if "".join(cells).strip() or (
                may_be_data and is_inside and max(len(cells), 1) == width
            ):
                continue
            dropped.append(line)
            spacers += [line] * bool(is_inside)
        notes = [f"Empty rows are skipped, the first on line {spacers[0]}."] if spacers else []
        return frame.drop(index=dropped), notes

    def _written(self, line: int, rows: Iterator[tuple[int, list[str]]]) -> list[str]:
        """Return a row as it is written. Each iterator is asked for lines in rising order."""
        return next((cells for start, cells in rows if start >= line), [])

    def _column_types(
        self, samples: Sequence[Sequence[str]]
    ) -> tuple[dict[str, str], dict[str, Sequence[str]]]:
        """Return the columns that must not lose their spelling, and each column's missing marks.

        The former come with what their first cells look like: "words", "ids" or "numbers".
        """
        names = Names(self.header.names, self.header.nested)
        ids = set(names.match_all(self.request.ids))
        verbatim = set(names.match_all(self.request.verbatim))
        texts: dict[str, str] = {}
        missing: dict[str, Sequence[str]] = {}
        unusual = set(filterfalse(_AMOUNT.fullmatch, chain.from_iterable(samples))) - _MARKS
        named = ids | verbatim
        for name, sample in zip(self.header.names, samples, strict=True):
            if unusual.isdisjoint(sample) and name not in named and not _MARKS.issuperset(sample):
                missing[name], self._has_marks = MISSING, True
                continue
            cells = set(sample).difference(MISSING)
            is_plain = all(PLAIN.fullmatch(cell.replace(",", ".")) for cell in cells)
            missing[name] = [""]
            if not is_plain and not all(is_missing(cell) or read_number(cell) for cell in cells):
                texts[name] = "words"
            elif name in verbatim or any(map(CODE.fullmatch, cells)):
                texts[name] = "numbers"
            elif name in ids:
                texts[name] = (
                    "ids" if all(cell.lstrip("-").isdigit() for cell in cells) else "numbers"
                )
            elif cells and is_plain:
                missing[name], self._has_marks = MISSING, True
        return texts, missing

    def _whole(self, texts: dict[str, str], missing: dict[str, Sequence[str]]) -> pd.DataFrame:
        """Let pandas infer types, which is several times quicker, unless that loses something."""
        ids = [name for name, look in texts.items() if look == "ids"]
        ids = [] if ids and self._has_leading_zeros() else ids
        forced = [name for name, look in texts.items() if look != "words" and name not in ids]
        try:
            (frame,) = self._parse(forced, missing, None, self.lines_above, careful=False)
        except DtypeWarning:
            pass
        else:
            if not any(_lost_spelling(frame[name]) for name in ids):
                return frame
        (frame,) = self._parse(list(texts), missing, None, self.lines_above, careful=True)
        return frame

    def _has_leading_zeros(self) -> bool:
        """Say whether any cell might be like 007, which as a number would merge with 7."""
        if not self.source.encoding.startswith(("utf-8", "cp")):
            return True
        starts = np.frombuffer(f'{self.separator}\n\r "+'.encode(), np.uint8)
        with self.source.bytes() as file:
            tail = b""
            while block := file.read(_BLOCK):
                data = np.frombuffer(tail + block, np.uint8)
                tail, before = block[-2:], data[:-2]
                is_digit = data - np.uint8(48) < 10
                hits = (data[1:-1] == 48) & is_digit[2:] & ~is_digit[:-2]
                if hits.any() and np.isin(before[hits], starts).any():
                    return True
        return False

    def _parse(
        self,
        texts: list[str],
        missing: dict[str, Sequence[str]],
        rows: int | None,
        skipped: int,
        *,
        careful: bool,
    ) -> Iterator[pd.DataFrame]:
        as_it_is = self.source.encoding == "utf-8-sig" and not self.source.survey.has_returns
        with self.source.bytes() if as_it_is else self.source.text() as file:
            for _ in range(skipped):
                file.readline()
            names = [*self.header.names, _SPARE]
            yield from self._read(file, names, texts, missing, rows, careful=careful)

    def _read(
        self,
        file: IO[Any],
        names: list[str],
        texts: list[str],
        missing: dict[str, Sequence[str]],
        rows: int | None,
        *,
        careful: bool,
    ) -> Iterator[pd.DataFrame]:
        # Skipping spaces halves pandas' speed, and other cells are stripped later anyway.
        spaces_matter = self.source.survey.has_quotes or bool(self.request.verbatim)
        try:
            with pd.read_csv(
                file,
                sep=self.separator,
                decimal=self.decimal or _NO_MARK,
                header=None,
                names=names,
                index_col=False,
                dtype=dict.fromkeys(texts, "str") or None,
                keep_default_na=False,
                na_values={name: missing.get(name, [""]) for name in names},
                skip_blank_lines=False,
                skipinitialspace=spaces_matter,
                low_memory=not careful,
                iterator=True,
                chunksize=rows,
            ) as chunks:
                while (frame := _next_chunk(chunks)) is not None:
                    yield frame
        except (ParserError, ParserWarning) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> InputError:
        line = 0
        for line, cells in self._rows():
            if len(cells) > len(self.header.names) and "EOF" not in str(error):
                return self._too_long(line)
        if "EOF" in str(error):
            return InputError(
                f"{self.source.name}, line {line}: a quote opens and never closes. The file may "
                'be cut off; a quote inside a cell is written twice ("").'
            )
        return InputError(f"{self.source.name} is not a table of separated values ({error}).")

    def _too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.source.name}, line {line} has more cells than the header's "
            f"{self.header.width}. Put quotes around a cell that holds {self.separator!r}, or "
            "give --separator or --header-row."
        )

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the first line and the cells of every row below the header."""
        with self.source.text() as text:
            rows, line = records(text, self.separator), 1
            try:
                for row in rows:
                    if line > self.lines_above:
                        yield line, row
                    line = rows.line_num + 1
            except csv.Error as error:
                raise InputError(f"{self.source.name}, line {line}: {error}.") from error

    def check_widths(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Refuse rows whose cells do not line up with the header, and drop the spare columns."""
        width = self.header.width
        extra = frame.iloc[:, width:]
        if extra.notna().any(axis=None) and len(extra := drop_empty_rows(extra)):
            raise self._too_long(extra.index[0])
        is_regular = frame.columns[-1] != _SPARE
        frame = frame.iloc[:, :width]
        if is_regular or self.request.short_rows:
            return frame
        names, unnamed = self.header.names[:width], self.header.unnamed
        named = [at for at, name in enumerate(names) if name not in unnamed]
        if len(named) < 2:
            return frame
        # pandas pads a short row silently. Only a row whose last cell is empty can be one.
        suspects = frame.index[frame.iloc[:, named[-1]].isna().to_numpy()]
        lengths = {line: len(self._written(line, self._short_rows)) for line in suspects}
        short = [line for line, length in lengths.items() if length <= named[-1]]
        omits_empty_ends = len(short) == len(suspects) > 2
        if short and not omits_empty_ends:
            raise InputError(
                f"{self.source.name}, line {short[0]} has {lengths[short[0]]} of the header's "
                f"{width} cells. The file may be cut off. If the rest are empty, add a "
                f"{self.separator!r} for each."
            )
        return frame


def _next_chunk(chunks: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings(action="error", category=ParserWarning):
        warnings.simplefilter("error", DtypeWarning)
        return next(chunks, None)


def _lost_spelling(ids: pd.Series) -> bool:
    """Say whether ids that were read as numbers may have merged, as 1.1 and 1.10 would."""
    if ids.dtype.kind != "f":
        return False
    values = np.nan_to_num(ids.to_numpy())
    return bool(((values != np.round(values)) | (np.abs(values) > 2**53)).any())


def _heights(frame: pd.DataFrame) -> Array | None:
    """Return how many lines each row spans, or None if no cell holds a line break."""
    heights = None
    for name in frame.columns[[isinstance(kind, pd.StringDtype) for kind in frame.dtypes]]:
        if frame[name].str.contains("\n", regex=False).any():
            breaks = frame[name].str.count("\n").fillna(0).to_numpy(int)
            heights = breaks + (1 if heights is None else heights)
    return heights
