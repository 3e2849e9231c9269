"""The values of ``--set NAME=VALUE``."""

from collections.abc import Iterable
from typing import Any

from labeldist._base.errors import InputError
from labeldist._base.values import parse_value


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """Read each value as a number, true, false, none or a tuple if it is one, and else as text."""
    settings = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.partition("="))
        if not (name and value):
            raise InputError(f"--set {pair} must be written NAME=VALUE, as in --set alpha=0.01.")
        if name == "target":
            raise InputError(f"The kind of target has a flag of its own. Give --target {value}.")
        settings[name.replace("-", "_")] = parse_value(value)
    return settings
