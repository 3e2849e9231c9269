"""Free text as TF-IDF weights of words, word pairs and character n-grams.

Each distinct word is cut into n-grams once, and a sparse product spreads those over the texts.
That is several times faster than cutting up every text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from labeldist._base.storable import storable
from labeldist._base.types import Array
from labeldist.features import cells

_MAX_TERMS = 30_000
_MAX_WORD_LENGTH = 40
_VOCABULARY_TEXTS = 100_000
_BATCH = 20_000
# Words are told by what ends them, since \w would break Indic words at each vowel sign.
_MARKS = r"\s!-/:-@\[-`{-~¡«»¿\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff"
_TOKEN = re.compile(rf"[^{_MARKS}]+(?:'[^{_MARKS}]+)*|\S")

_Counts = tuple[sparse.csr_array, Sequence[str]]
"""How often each text holds each term, and the terms."""


@storable("ngram-vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms that occur in several texts, and their inverse document frequencies."""

    terms: Array
    weights: Array

    @classmethod
    def learn(cls, counts: sparse.csr_array, terms: Sequence[str]) -> Self:
        texts = np.bincount(counts.indices, minlength=len(terms))
        shared = [j for j in np.flatnonzero(texts > 1) if len(terms[j]) <= _MAX_WORD_LENGTH]
        # Ties go by spelling, so that the order of the rows makes no difference.
        kept = sorted(shared, key=lambda j: (-texts[j], terms[j]))[:_MAX_TERMS]
        weights = 1 + np.log((1 + counts.shape[0]) / (1 + texts[kept]))
        return cls(np.array([terms[j] for j in kept], dtype=str), weights)

    @cached_property
    def _position(self) -> dict[str, int]:
        return {term: j for j, term in enumerate(self.terms.tolist())}

    def weigh(self, counts: sparse.csr_array, terms: Sequence[str]) -> sparse.csr_array:
        """Return rows of length 1, or of zeros where a text has no known term."""
        found = np.fromiter((self._position.get(term, -1) for term in terms), int, len(terms))
        known = np.flatnonzero(found >= 0)
        rows = counts @ _tally(known, found[known], (len(terms), len(self.terms)))
        rows.data = (1 + np.log(rows.data)) * self.weights[rows.indices]
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        return rows


@storable("text-column")
@dataclass(frozen=True, eq=False)
class Ngrams:
    """A text's words and word pairs, then its runs of two to four characters."""

    column: str
    words: Vocabulary
    characters: Vocabulary

    @classmethod
    def learn(cls, column: pd.Series) -> Self:
        texts = cells.distinct_texts(column)[1]
        words, characters = _count(texts[:: len(texts) // _VOCABULARY_TEXTS + 1])
        return cls(str(column.name), Vocabulary.learn(*words), Vocabulary.learn(*characters))

    def outputs(self) -> list[tuple[str, str]]:
        words = [f'{self.column} has "{term}"' for term in self.words.terms]
        runs = [f"{self.column} has [{term}]" for term in self.characters.terms]
        return [(self.column, name) for name in words + runs]

    def encode(self, frame: pd.DataFrame) -> sparse.csr_array:
        codes, texts = cells.distinct_texts(frame[self.column])
        batches = []
        for start in range(0, max(len(texts), 1), _BATCH):
            words, characters = _count(texts[start : start + _BATCH])
            blocks = [self.words.weigh(*words), self.characters.weigh(*characters)]
            batches.append(sparse.hstack(blocks, format="csr"))
        rows = sparse.vstack(batches, format="csr")[codes]
        rows.data *= np.sqrt(0.5)
        return rows


def _count(texts: list[str]) -> tuple[_Counts, _Counts]:
    tokens = [_TOKEN.findall(cells.fold(text).replace("’", "'")) for text in texts]
    row, word, words = _number(tokens)
    by_word = _tally(row, word, (len(texts), len(words)))

    adjacent = np.flatnonzero(row[:-1] == row[1:])
    pair, keys = pd.factorize(word[adjacent] * len(words) + word[adjacent + 1])
    pairs = [f"{words[key // len(words)]} {words[key % len(words)]}" for key in keys.tolist()]
    by_pair = _tally(row[adjacent], pair, (len(texts), len(pairs)))

    owner, run, runs = _number([_character_runs(f" {word} ") for word in words])
    by_run = by_word @ _tally(owner, run, (len(words), len(runs)))
    return (sparse.hstack([by_word, by_pair], format="csr"), words + pairs), (by_run, runs)


def _character_runs(word: str) -> list[str]:
    return [word[i : i + size] for size in (2, 3, 4) for i in range(len(word) - size + 1)]


def _number(lists: list[list[str]]) -> tuple[Array, Array, list[str]]:
    """Return each entry's list and number, and the distinct entries."""
    owner = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), int, len(lists)))
    codes, distinct = pd.factorize(np.fromiter(chain.from_iterable(lists), object, len(owner)))
    return owner, codes, distinct.tolist()


def _tally(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    places = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), places), shape=shape)
