"""Stable names for the classes that a model file may hold.

A file holds the name, the constructor's arguments and the public fitted attributes (``coef_``).
Those three are therefore part of the file format; import paths and private attributes are not.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

CLASS_BY_NAME: dict[str, type] = {}
NAME_BY_CLASS: dict[type, str] = {}


def storable(name: str) -> Callable[[T], T]:
    """Let model files hold a dataclass or an estimator under ``name``, which must never change."""

    def register(cls: T) -> T:
        taken = CLASS_BY_NAME.get(name, cls)
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            raise TypeError(f"The stored name {name!r} already belongs to {taken.__qualname__}.")
        CLASS_BY_NAME[name] = cls
        NAME_BY_CLASS[cls] = name
        return cls

    return register
