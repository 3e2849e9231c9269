"""Values as people type them, and as JSON holds them."""

import ast
import math
from collections.abc import Mapping
from typing import Any

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf}


def parse_value(text: str) -> Any:
    """Read a number, true, false, none or a tuple if the text is one, and else keep the text."""
    text = text.strip()
    if text.casefold() in _WORDS:
        return _WORDS[text.casefold()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def plain(value: Any) -> Any:
    """Return lists, dicts, text and finite numbers only. Other numbers become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
