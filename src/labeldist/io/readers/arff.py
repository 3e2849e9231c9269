"""ARFF, dense or sparse, with its labels named by a Mulan XML file or by MEKA's -C option."""

import re
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
from scipy import sparse

from labeldist._base.errors import InputError
from labeldist.io.limits import check_shape
from labeldist.io.readers.arrays import matrix_frame
from labeldist.io.readers.frames import frame_sheet
from labeldist.io.sheet import Request, Sheet, numbered
from labeldist.io.source import Source, opened
from labeldist.io.spec import TableSpec

# The library has no date type; as text, dates are read like those of any other file.
_DATE_TYPE = re.compile(r"""^(@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.IGNORECASE)


def read_arff(source: Source, request: Request) -> Iterator[Sheet]:
    with source.text() as text:
        lines = [_DATE_TYPE.sub(r"\1string", line.strip()) for line in text]
    data = dropwhile(lambda line: line.lower() != "@data", lines)
    is_sparse = next((line for line in data if line[:1] not in "@%"), "").startswith("{")
    try:
        parsed = arff.load(
            iter(lines), encode_nominal=True, return_type=arff.LOD if is_sparse else arff.DENSE
        )
    except (arff.ArffException, ValueError, IndexError) as error:
        raise InputError(f"{source.name} is not a whole ARFF file: {error}") from error
    names = [name for name, _ in parsed["attributes"]]
    check_shape(source.name, 1, len(names))
    build = _sparse_frame if is_sparse else _dense_frame
    frame = build(parsed["data"], parsed["attributes"])
    sheet = frame_sheet(source.name, numbered(frame, "record"))
    if request.labelled and (labels := _labels(source, request, parsed["relation"], names)):
        sheet.defaults = TableSpec(labels=labels, layout="columns", target="binary")
    yield sheet


def _named(cells: Any, kind: Any) -> Any:
    """Turn the codes of a nominal attribute back into its values."""
    if not isinstance(kind, list) or kind == ["0", "1"]:
        return cells
    codes = np.nan_to_num(np.asarray(cells, dtype=float), nan=-1).astype(int)
    return np.array([*kind, None], dtype=object)[codes]


def _dense_frame(rows: list[list[Any]], attributes: list[tuple[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[name for name, _ in attributes])
    return pd.DataFrame({name: _named(frame[name], kind) for name, kind in attributes})


def _sparse_frame(rows: list[dict[int, Any]], attributes: list[tuple[str, Any]]) -> pd.DataFrame:
    texts = {at for at, (_, kind) in enumerate(attributes) if kind == "STRING"}
    values = [0 if at in texts else value for row in rows for at, value in row.items()]
    columns = [at for row in rows for at in row]
    matrix = sparse.csr_array(
        (np.array(values, dtype=float), columns, np.cumsum([0, *map(len, rows)])),
        shape=(len(rows), len(attributes)),
    )
    frame = matrix_frame(matrix, [name for name, _ in attributes])
    for at, (name, kind) in enumerate(attributes):
        if at in texts:
            frame[name] = [row.get(at) for row in rows]
        elif isinstance(kind, list) and kind != ["0", "1"]:
            frame[name] = _named(frame[name], kind)
    return frame


def _labels(source: Source, request: Request, relation: str, names: list[str]) -> list[str]:
    stem = Path(source.name.removesuffix(".gz")).stem
    stems = (stem, re.sub(r"[-_](train|test)$", "", stem))
    beside = (source.path.with_name(f"{name}.xml") for name in stems)
    path = request.options.label_file or next((path for path in beside if path.is_file()), None)
    if path is not None:
        with opened(path) as xml, xml.bytes() as file:
            try:
                root = ElementTree.parse(file).getroot()
            except ElementTree.ParseError as error:
                raise InputError(f"{path} is not a Mulan label file ({error}).") from error
        return [label.get("name", "") for label in root.iterfind(".//{*}label")]
    count = int(option[1]) if (option := re.search(r"-C\s+(-?\d{1,9})", relation)) else 0
    return names[:count] if count >= 0 else names[count:]
