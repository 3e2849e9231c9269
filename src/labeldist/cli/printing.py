"""What commands print. Results go to standard output, messages to standard error.

Nothing here reads markup, and control characters are spelled out, so a user's text stays text.
"""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TextIO

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def show(text: str = "") -> None:
    """Print a result to standard output."""
    _write(text, sys.stdout)


def note(text: str = "") -> None:
    """Print a message to standard error."""
    sys.stdout.flush()  # keeps the order when both streams go to one log
    _write(text, sys.stderr)


def show_json(value: Any) -> None:
    """Print strict JSON to standard output. Numbers that are not finite become null."""
    show(json.dumps(_plain(value), indent=2, allow_nan=False))


def table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    """Lay out rows in columns: text to the left, and columns that hold numbers to the right."""
    rows = list(rows)
    numeric = {i for row in rows for i, value in enumerate(row) if isinstance(value, Real)}
    lines = [[_cell(value) for value in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(i: int, cell: str) -> str:
        space = " " * (widths[i] - _width(cell))
        return space + cell if i in numeric else cell + space

    return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)


def number(value: float) -> str:
    """Write a whole number with its thousands marked, and any other to four digits."""
    if isinstance(value, Integral) or (math.isfinite(value) and abs(value) >= 999.95):
        return f"{value:,.0f}"
    return "-" if math.isnan(value) else f"{value:#.4g}"


def count(amount: int, noun: str) -> str:
    """Write "1 row" or "1,200 rows"."""
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def _write(text: str, stream: TextIO) -> None:
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _cell(value: Any) -> str:
    if isinstance(value, Real):
        return number(value)  # type: ignore[arg-type]
    return "" if value is None else str(value).replace("\n", "\\n")


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.combining(letter) > 0 for letter in text)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
