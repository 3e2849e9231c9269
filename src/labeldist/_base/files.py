"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from labeldist._base.errors import InputError

PathLike = str | os.PathLike[str]

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".arff", ".mat")


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work, an output path that cannot be written or is one of the inputs."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or write elsewhere.")
    for source in inputs:
        if (
            source is not None
            and path.is_file()
            and Path(source).exists()
            and path.samefile(source)
        ):
            raise InputError(f"{path} is also an input. Choose another name for the output.")


def check_not_a_table(path: PathLike, what: str, suffix: str) -> None:
    """Refuse to write ``what`` under a table's name: that is a slip, and may destroy data."""
    if Path(str(path).casefold().removesuffix(".gz")).suffix in _TABLE_SUFFIXES:
        raise InputError(
            f"{path} is named like a table, but the output is {what}. "
            f"Give a name that ends in {suffix}."
        )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path that takes the place of ``path`` only if the block succeeds."""
    check_output(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # a pipe or device, such as /dev/null, must not be swapped for a file
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{secrets.token_hex(4)}.{final.name}")
    try:
        yield draft
        if final.exists():
            shutil.copymode(final, draft)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
