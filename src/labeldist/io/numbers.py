"""Numbers as people write them: 1,5 and 1 234,5 and 12% and $40 and n/a."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from labeldist._base.types import Array
from labeldist.targets.convert_cells import cell_text

MISSING: tuple[str, ...] = (
    "",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "null",
    "NULL",
    "None",
    "#N/A",
    "<NA>",
    "NaT",
)
MISSING += ("n.a.", "\\N", "?", ".", "-", "--", "–", "—")
SHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_EMPTY = {mark.casefold() for mark in MISSING + SHEET_ERRORS}
_WORDS = {"true": 1.0, "false": 0.0}
_WORDS |= {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")
}

PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WRITTEN = re.compile(
    r"(?P<sign>[-+]?)(?:(?P<currency>[$€£¥₹]) ?(?P<late_sign>-?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:\.(?![^\W\d_]))?)"  # 1.png is no number
    r"(?P<exponent>[eE][-+]?\d+)?"
    r" ?(?P<unit>[%$€£¥₹]|(?:°|[^\W\d_])(?:[^\W\d_]|/){0,9})?"
)
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?")
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_LONGEST = 400


class Reading(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None if it cannot be."""

    point: float | None
    comma: float | None
    unit: str = ""


def is_missing(text: str) -> bool:
    """Say whether a cell, in a column of numbers or dates, stands for no value."""
    return text.casefold() in _EMPTY


def read_number(text: str) -> Reading | None:
    """Return the ways to read a cell as a number, or None if there is none."""
    if len(text) > _LONGEST:
        return None
    if PLAIN.fullmatch(text):
        value = float(text)
        if "." not in text:
            return Reading(value, value)
        whole = float(text.replace(".", "")) if _THOUSANDS_POINT.fullmatch(text) else None
        return Reading(value, whole)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if (word := _WORDS.get(text.casefold())) is not None:
        return Reading(word, word)
    if not (parts := _WRITTEN.fullmatch(text)):
        return None
    sign, digits = parts["late_sign"] or parts["sign"], parts["digits"]

    def read_with(form: re.Pattern[str], mark: str) -> float | None:
        if not form.fullmatch(digits):
            return None
        bare = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
        return float(sign + bare + (parts["exponent"] or ""))

    point, comma = read_with(_WITH_POINT, "."), read_with(_WITH_COMMA, ",")
    if point is None and comma is None:
        return None
    return Reading(point, comma, (parts["currency"] or "") + (parts["unit"] or ""))


def marks_shown(readings: Iterable[Reading]) -> set[str]:
    """Return the decimal marks that some of these cells leave no doubt of."""
    return {"." if comma is None else "," for point, comma, _ in readings if None in (point, comma)}


def file_decimal(columns: Iterable[Iterable[str]], usual: str | None) -> str | None:
    """Return the decimal mark that a file's columns of numbers agree on, or else ``usual``."""
    marks: set[str] = set()
    for cells in columns:
        readings = [read_number(cell) for cell in set(cells) if not is_missing(cell)]
        if all(readings):
            marks |= marks_shown(filter(None, readings))
    return usual if not marks else marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class Numbers:
    """Distinct cells read as numbers. A per cent sign has not been applied."""

    values: Array
    odd: Array
    """Cells that are neither numbers nor missing."""
    ambiguous: Array
    """Cells such as 1,234 whose decimal mark nothing settles."""
    unit: str
    mark: str | None
    """The decimal mark that the column showed."""


def read_numbers(cells: Sequence[Any], stated: str | None, assumed: str | None) -> Numbers:
    """Read distinct cells. A ``stated`` decimal mark binds; an ``assumed`` one settles doubt."""
    values = np.full(len(cells), np.nan)
    odd, ambiguous = np.zeros((2, len(cells)), dtype=bool)
    readings: dict[int, Reading] = {}
    for at, cell in enumerate(cells):
        if isinstance(cell, Number) and not isinstance(cell, complex):
            values[at] = cell if abs(cell) < 1e308 or cell != cell else np.inf  # type: ignore[arg-type,operator]
        elif not is_missing(text := cell_text(cell)):
            if reading := read_number(text):
                readings[at] = reading
            else:
                odd[at] = True
    units = Counter(reading.unit for reading in readings.values() if reading.point != 0)
    units[""] += int(np.count_nonzero(np.nan_to_num(values)))
    unit = units.most_common(1)[0][0]
    shown = marks_shown(readings.values())
    own = next(iter(shown)) if len(shown) == 1 else None
    mark = stated or own or (None if shown else assumed)
    for at, (point, comma, its_unit) in readings.items():
        value = comma if mark == "," else point
        if value is None and not stated:
            value = point if comma is None else comma
        if value is None or (its_unit != unit and value != 0):
            odd[at] = True
        else:
            values[at] = value
            ambiguous[at] = mark is None and None not in (point, comma) and point != comma
    return Numbers(values, odd, ambiguous, unit, own)
