"""The values of ``--set NAME=VALUE``."""

import ast
from collections.abc import Iterable
from typing import Any

from labeldist._base.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """Read each value as a number, true, false, none or a tuple if it is one, and else as text."""
    settings = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not (name and value):
            raise InputError(f"--set {pair} must be written NAME=VALUE, as in --set alpha=0.01.")
        settings[name.replace("-", "_")] = _value(value)
    return settings


def _value(text: str) -> Any:
    if text.casefold() in _WORDS:
        return _WORDS[text.casefold()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
