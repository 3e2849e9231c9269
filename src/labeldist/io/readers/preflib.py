"""PrefLib's ordinal files (.soc, .soi, .toc, .toi): one row per distinct order, with its voters."""

import re
from collections.abc import Iterator

import pandas as pd

from labeldist._base.errors import InputError
from labeldist.io.readers.frames import frame_sheet
from labeldist.io.sheet import Request, Sheet
from labeldist.io.source import Source
from labeldist.io.spec import TableSpec
from labeldist.targets.convert_cells import cell_text
from labeldist.targets.convert_rankings import from_rankings

_NAME = re.compile(r"#\s*ALTERNATIVE\s+NAME\s+(\d+):(.*)")
_VOTERS = re.compile(r"#\s*NUMBER\s+VOTERS:\s*(\d{1,15})")
_ORDER = re.compile(r"(\d{1,15})\s*:([\d\s,{}]*)")
_TIER = re.compile(r"\{[^{}]*\}|\d+")


def read_preflib(source: Source, request: Request) -> Iterator[Sheet]:
    names, lines, voters, orders, stated = {}, [], [], [], None
    with source.text() as text:
        for number, line in enumerate(map(cell_text, text), 1):
            if name := _NAME.fullmatch(line):
                names[name[1]] = name[2].strip() or name[1]
            elif total := _VOTERS.fullmatch(line):
                stated = int(total[1])
            elif (order := _ORDER.fullmatch(line)) and line.count("{") == line.count("}"):
                lines.append(number)
                voters.append(int(order[1]))
                orders.append([re.findall(r"\d+", tier) for tier in _TIER.findall(order[2])])
            elif line and not line.startswith("#"):
                raise InputError(
                    f"{source.name}, line {number} is not a PrefLib order like '5: 2,{{1,3}},4'. "
                    "Files from before 2022 have another form: download the current one."
                )
    if stated not in (None, sum(voters)):
        raise InputError(
            f"{source.name} states {stated:,} voters but lists {sum(voters):,}. It may be cut off."
        )
    index = pd.Index(lines, name="line", dtype=int)
    ranks = from_rankings(pd.Series(orders, index, dtype=object), labels=list(names) or None)
    own = [names.get(number, number) for number in ranks.columns]
    if len(set(own)) < len(own):
        own = [f"{name} ({number})" for name, number in zip(own, ranks.columns, strict=True)]
    nested = {f"rank.{name}": ("rank", name) for name in own}
    frame = pd.DataFrame(ranks.to_numpy(), index, list(nested)).assign(voters=voters)
    sheet = frame_sheet(source.name, frame, nested)
    sheet.defaults = TableSpec(labels=["rank.*"], layout="columns", target="ranks", weight="voters")
    yield sheet
