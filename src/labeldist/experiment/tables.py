"""Results as tables and charts, and tables as Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# An underscore inside a word means nothing, and a tilde matters only as GitHub's strike-through.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a line break these would be its arguments
    | {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "×": r"$\times$", "−": "$-$"}
    | {"≤": r"$\le$", "≥": r"$\ge$", "λ": r"$\lambda$", "δ": r"$\delta$", "α": r"$\alpha$"}
)


class Best(str):
    """The text of a cell that holds the best value of its column. It is set in bold."""


@dataclass(frozen=True)
class Table:
    """Cells are plain text, numbers or None."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def __str__(self) -> str:
        lines = [list(map(cell_text, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join(filter(None, [cell_text(self.title), *body, cell_text(self.note)]))

    def to_markdown(self) -> str:
        rows = [_cells(row, markdown_text, "**{}**") for row in (self.header, *self.rows)]
        rows.insert(1, ["---"] * len(self.header))
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        parts = [f"## {markdown_text(self.title)}", body, markdown_text(self.note)]
        return "\n\n".join(filter(None, parts))

    def to_latex(self) -> str:
        """Return a table environment that needs no package."""
        header, *rows = (
            " & ".join(_cells(row, latex_text, r"\textbf{{{}}}")) + r" \\"
            for row in (self.header, *self.rows)
        )
        caption = latex_text(f"{self.title}. {self.note}".strip())
        opening = [r"\begin{table}", r"\centering\footnotesize", rf"\caption{{{caption}}}"]
        columns = rf"\begin{{tabular}}{{{'l' * len(self.header)}}}"
        body = [r"\hline", header, r"\hline", *rows, r"\hline"]
        return "\n".join([*opening, columns, *body, r"\end{tabular}", r"\end{table}"])


@dataclass(frozen=True)
class Chart:
    """Lines to draw: for each name, its x values and its y values."""

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, tuple[Any, Any]]
    log_x: bool = False
    log_y: bool = False
    note: str = ""


@dataclass(frozen=True)
class Reproduction:
    """A paper's tables and figures as regenerated here.

    ``numbers`` holds the values behind cells that are text, for programs to read.
    """

    title: str
    tables: Sequence[Table]
    charts: Sequence[Chart] = ()
    notes: Sequence[str] = ()
    numbers: Sequence[Mapping[str, Any]] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n\n".join([self.title, *map(str, self.tables), *self.notes])


def cell_text(cell: Any) -> str:
    """Return a cell as one line of text, with a number to four digits."""
    if isinstance(cell, Integral):
        return f"{cell:,}"
    if isinstance(cell, Real):
        value = float(cell)
        if math.isnan(value):
            return "-"
        return f"{value:,.0f}" if abs(value) >= 999.95 else f"{value:#.4g}"
    return "" if cell is None else _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(cell))


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(lambda found: f"\\{found[0]}", cell_text(text))


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", cell_text(text).translate(_LATEX))  # -- would become a dash


def _cells(row: Sequence[Any], escape: Callable[[str], str], bold: str) -> list[str]:
    return [(bold if isinstance(cell, Best) else "{}").format(escape(cell)) for cell in row]
