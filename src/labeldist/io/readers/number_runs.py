"""Neighbouring columns of plain numbers in a text file, parsed together as one array.

pandas pays for each column, and loses the cache when it goes down one. Here it is shown all cells
as a single column, in the order of the file.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from labeldist._base.types import Array
from labeldist.io.sheet import LARGEST_WHOLE

BLOCK_CHARACTERS = 1 << 20
_UNUSED = "\x1f"


class IrregularError(Exception):
    """The lines hold something else than the expected numbers, and need a closer reading."""


def longest_run(is_number: Iterable[bool]) -> range:
    best, start = range(0), 0
    for holds_numbers, same in groupby(is_number):
        run = range(start, start + len(list(same)))
        best, start = run if holds_numbers and len(run) > len(best) else best, run.stop
    return best


def in_blocks(lines: Sequence[str]) -> Iterator[str]:
    """Join lines, which have their line ends, into the blocks that ``NumberRun.read`` takes."""
    step = max(BLOCK_CHARACTERS * len(lines) // max(sum(map(len, lines)), 1), 1)
    return ("".join(lines[at : at + step]) for at in range(0, len(lines), step))


@dataclass(frozen=True)
class NumberRun:
    columns: range
    width: int
    """How many cells a whole line has."""
    separator: str
    decimal: str
    missing: Sequence[str]

    def read(self, blocks: Iterable[str]) -> tuple[Array, list[str]]:
        """Return the run's numbers, and what is left of each line if it has other columns."""
        rest: list[str] = []
        is_all = len(self.columns) == self.width
        parts = [self._parse(text if is_all else self._cut(text, rest)) for text in blocks]
        return np.concatenate([np.empty((0, len(self.columns))), *parts]), rest

    def _cut(self, text: str, rest: list[str]) -> str:
        before, after, runs = self.columns.start, self.width - self.columns.stop, []
        for line in text.split("\n")[:-1]:
            *head, run = line.split(self.separator, before)
            run, *tail = run.rsplit(self.separator, after)
            if len(head) + len(tail) < before + after:
                raise IrregularError
            runs.append(run)
            rest.append(self.separator.join(head + tail))
        return "\n".join([*runs, ""])

    def _parse(self, text: str) -> Array:
        # Infinity marks the end of each line, so that one of another length shows.
        mark = f"{self.separator}inf{self.separator}".encode()
        lines = text.encode()
        cells = lines.replace(b"\n", mark)
        n_rows = (len(cells) - len(lines)) // (len(mark) - 1)
        if _UNUSED in text:
            raise IrregularError
        try:
            parsed = pd.read_csv(
                io.BytesIO(cells),
                sep=_UNUSED,
                lineterminator=self.separator,
                decimal=self.decimal,
                header=None,
                names=["cell"],
                quoting=csv.QUOTE_NONE,
                keep_default_na=False,
                na_values=self.missing,
                skip_blank_lines=False,
                low_memory=False,
            )["cell"]
        except ValueError as error:
            raise IrregularError from error
        if parsed.dtype != float or len(parsed) != n_rows * (len(self.columns) + 1):
            raise IrregularError
        numbers = parsed.to_numpy().reshape(n_rows, -1)
        is_huge = np.abs(numbers) >= LARGEST_WHOLE
        if np.count_nonzero(is_huge) != n_rows or not is_huge[:, -1].all():
            raise IrregularError
        return numbers[:, :-1]


def spliced(others: pd.DataFrame, numbers: Array, run: range, names: Sequence[str]) -> pd.DataFrame:
    """Put a run's numbers back among the other columns. ``names`` has those of both."""
    block = pd.DataFrame(numbers, columns=names[run.start : run.stop], copy=False)
    parts = [others.iloc[:, : run.start], block, others.iloc[:, run.start :]]
    return pd.concat([part for part in parts if part.shape[1]], axis=1)
