"""A column of texts or image paths as vectors from a pretrained encoder, with a cache on disk."""

import hashlib
import os
import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from labeldist._base import progress
from labeldist._base.storable import storable
from labeldist._base.types import Array
from labeldist.features import cells
from labeldist.features.pretrained import Pretrained

FOLDER = "folder"
"""The entry of a frame's ``attrs`` that relative image paths start from."""

_BATCH = 32


@storable("embedded-column")
@dataclass(frozen=True, eq=False)
class Embeddings:
    """The encoder is recorded by name and revision; its weights stay outside the model file."""

    column: str
    encoder: str
    revision: str
    width: int

    @classmethod
    def learn(cls, column: pd.Series, encoder: Pretrained) -> Self:
        items = _items(column, encoder)[1]
        first = [item for item in items if item][:1]
        width = _embed(encoder, first).shape[1] if first else 0
        return cls(str(column.name), encoder.name, encoder.revision, width)

    def outputs(self) -> list[tuple[str, str]]:
        return [(self.column, f"{self.column} (embedding {j})") for j in range(self.width)]

    def encode(self, frame: pd.DataFrame) -> Array:
        encoder = _pinned(self.encoder, self.revision)
        codes, items = _items(frame[self.column], encoder)
        vectors = np.zeros((len(items), self.width))
        if self.width and (filled := [i for i, item in enumerate(items) if item]):
            vectors[filled] = _embed(encoder, [items[i] for i in filled])
        return vectors[codes]


@lru_cache(maxsize=2)
def _pinned(name: str, revision: str) -> Pretrained:
    return Pretrained(name, revision)


def _items(column: pd.Series, encoder: Pretrained) -> tuple[Array, list[str]]:
    codes, items = cells.distinct_texts(column)
    if encoder.kind == "image":
        items = [path and os.path.join(column.attrs.get(FOLDER, ""), path) for path in items]
        absent = np.array([bool(path) and not os.path.isfile(path) for path in items], dtype=bool)
        if absent.any():
            cells.refuse(column, absent[codes], "is not a file")
    return codes, items


def _embed(encoder: Pretrained, items: Sequence[str]) -> Array:
    keys = [_key(encoder, item) for item in items]
    with closing(_open_cache()) as cache:
        stored = [cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]) for key in keys]
        found = {key: row[0] for key, rows in zip(keys, stored, strict=True) for row in rows}
        # Texts of like length share a batch, so that little of it is padding.
        new = sorted(
            (i for i, key in enumerate(keys) if key not in found), key=lambda i: len(items[i])
        )
        batches = [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)]
        with progress.task("embedding, batch", len(batches)) as advance:
            for batch in batches:
                vectors = encoder.embed([items[i] for i in batch]).astype("<f4")
                fresh = {keys[i]: row.tobytes() for i, row in zip(batch, vectors, strict=True)}
                with cache:
                    cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", fresh.items())
                found |= fresh
                advance()
    return np.stack([np.frombuffer(found[key], "<f4") for key in keys])


def _key(encoder: Pretrained, item: str) -> bytes:
    """An image goes by its bytes, so that a file that has changed is embedded again."""
    content = Path(item).read_bytes() if encoder.kind == "image" else item.encode(errors="replace")
    return hashlib.sha256(encoder.revision.encode() + content).digest()


def _open_cache() -> sqlite3.Connection:
    import pooch

    folder = Path(os.environ.get("LABELDIST_CACHE") or pooch.os_cache("labeldist"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _connect(str(folder / "embeddings.sqlite"))
    except (OSError, sqlite3.Error) as error:
        warnings.warn(
            f"Embeddings are not cached, since {folder} cannot be used ({error}). "
            "Set LABELDIST_CACHE to another folder.",
            stacklevel=2,
        )
        return _connect(":memory:")


def _connect(path: str) -> sqlite3.Connection:
    cache = sqlite3.connect(path, timeout=60)
    cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return cache
