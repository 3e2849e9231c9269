"""Refusing work that cannot fit before it starts, and building large documents."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from labeldist._base.errors import InputError

LIMIT_BYTES = 4 << 30


def check_memory(n_bytes: float, what: str, fix: str) -> None:
    """Refuse ``what`` if its working arrays would take over 4 GiB, and say how much it needs."""
    if n_bytes > LIMIT_BYTES:
        raise InputError(
            f"{what} would need about {n_bytes / 2**30:,.1f} GiB of memory, and its limit is "
            f"{LIMIT_BYTES >> 30} GiB. {fix}"
        )


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """A document has no cycles, and looking for them as it grows would triple the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
