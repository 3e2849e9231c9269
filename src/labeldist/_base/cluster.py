"""Connecting to a Dask cluster that the user runs. Nothing here ever starts one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from labeldist._base.errors import InputError, import_extra

_CONNECT_SECONDS = 3


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a client of the scheduler at ``address``, as Dask's current one."""
    distributed = import_extra("distributed", "dask", "Running on a cluster")
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("The scheduler's address is empty. Give it as tcp://HOST:PORT.")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with 'dask scheduler', "
            "or check the address, which looks like tcp://HOST:PORT."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address!r} has no workers. Start one: dask worker {address}"
            ) from error
        yield client


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")
