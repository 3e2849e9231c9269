"""Finding the columns that restate the target, such as a majority label or a mean rating.

As features they would give a perfect score in testing, and be unknown for any new row.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from labeldist._base.sparse_columns import SparseColumns
from labeldist._base.types import Array
from labeldist.io.names import stems
from labeldist.io.numbers import PLAIN
from labeldist.targets.convert_cells import cell_text, distinct, fold, fold_all, label_key

_ROWS = 2000
_FEWEST_ROWS = 12
_MOST_PAIRS = 5_000_000
_ROUNDING = 0.0051
_GAPS = re.compile(r"[ .:]+")
_SUMMARY_NAME = re.compile(r"major|gold|winner|consensus|argmax|label|top|mode|best|class")


def find_restated(
    features: pd.DataFrame | SparseColumns, labels: pd.DataFrame, target: str
) -> tuple[dict[str, str], list[str]]:
    """Return the columns that restate the labels with the reason, and notes on near misses."""
    values = labels.to_numpy()
    rows = np.flatnonzero(((values > 0) | (values < 0)).any(axis=1))
    rows = rows[:: len(rows) // _ROWS + 1]
    if len(rows) < 5 or features.shape[1] * labels.shape[1] > _MOST_PAIRS:
        return {}, []
    features, values, names = features.take(rows), values[rows], labels.columns.tolist()
    features = features.to_dense() if isinstance(features, SparseColumns) else features
    numbers = features.select_dtypes("float")
    found = _equal_numbers(numbers, _summaries(values, names, target))
    strength = (
        np.where(values > 0, -values, -np.inf) if target == "ranks" else np.nan_to_num(values)
    )
    for family in _families(numbers.columns, names):
        if why := _other_form(numbers[family].to_numpy(dtype=float), strength, target):
            found = dict.fromkeys(family, why) | found
    is_top = strength == strength.max(axis=1, keepdims=True)
    is_named = (values > 0) if target != "ranks" else np.ones_like(is_top)
    notes = []
    whole = features.columns.difference(_not_names(numbers, names), sort=False)
    for name in whole if len(rows) >= _FEWEST_ROWS else ():
        picked = _labels_named(features[name], names, is_top)
        if name in found or picked is None or (picked >= 0).sum() < _FEWEST_ROWS:
            continue
        at = np.flatnonzero(picked >= 0)
        hits, chance = is_top[at, picked[at]].mean(), is_top[at][:, picked[at]].mean()
        by_luck = np.log(is_named[at].mean(axis=0)[picked[at]].clip(1e-9)).sum()
        if hits == 1 and chance < 0.9:
            found[name] = "it is the top label"
        elif is_named[at, picked[at]].all() and by_luck < -12:
            found[name] = "it is one of the votes"
        elif hits > max(0.7, chance + 0.2):
            notes.append(
                f"{name!r} names the top label in {hits:.0%} of rows. If it would be unknown for "
                "new rows, leave it out with --ignore."
            )
    return {name: f"restates the target: {why}" for name, why in found.items()}, notes


def _filled(numbers: pd.DataFrame) -> Array:
    block = numbers.to_numpy(dtype=float)
    return block if np.isfinite(block).all() else np.nan_to_num(block)


def _not_names(numbers: pd.DataFrame, names: list[str]) -> pd.Index:
    """Return the columns of numbers that cannot name labels, without a close look at each."""
    could_name = np.ones(numbers.shape[1], dtype=bool)
    if not any(map(PLAIN.fullmatch, [*map(label_key, names), *stems(names)])):
        could_name[:] = [bool(_SUMMARY_NAME.search(n)) for n in fold_all(numbers.columns.tolist())]
    top = _filled(numbers.iloc[:200, could_name])
    with np.errstate(over="ignore"):
        could_name[could_name] = (2 * top == np.rint(2 * top)).all(axis=0)
    return numbers.columns[~could_name]


def _summaries(values: Array, names: list[str], target: str) -> list[tuple[str, Array]]:
    """Return the numbers that people derive from an annotation and keep beside it."""
    filled = np.nan_to_num(values)
    derived = [(f"it equals {name!r}", filled[:, at]) for at, name in enumerate(names)]
    if target == "ranks":
        return derived
    shares = filled / np.abs(filled).sum(axis=1, keepdims=True)
    for scale in (1, 100):
        derived += [
            (f"it is the share of {n!r}", scale * s) for n, s in zip(names, shares.T, strict=True)
        ]
        derived.append(("it is the top share", scale * shares.max(axis=1)))
    entropy = -(shares * np.log(shares, where=shares > 0, out=np.zeros_like(shares))).sum(axis=1)
    derived += [
        ("it is the entropy", entropy / np.log(base)) for base in (2, np.e, max(len(names), 2))
    ]
    derived += [
        ("it is the total", filled.sum(axis=1)),
        ("it is the top count", filled.max(axis=1)),
    ]
    scale = pd.to_numeric(pd.Series(stems(names)), errors="coerce").to_numpy(float)
    if np.isfinite(scale).all():
        mean = shares @ scale
        spread = np.sqrt(np.maximum(shares @ scale**2 - mean**2, 0))
        derived += [("it is the mean rating", mean), ("it is the ratings' spread", spread)]
    return derived


def _equal_numbers(numbers: pd.DataFrame, derived: list[tuple[str, Array]]) -> dict[str, str]:
    block = _filled(numbers)
    means = (block / len(block)).sum(axis=0)
    rounding = _rounding(block[:200])
    widest = np.maximum(_ROUNDING, rounding)
    sure: dict[str, str] = {}
    maybe: dict[str, str] = {}
    for why, values in derived:
        # One row rules out nearly all columns.
        peak = values.argmax()
        near = np.flatnonzero(np.abs(block[peak] - values[peak]) <= widest)
        if near.size:
            near = near[np.abs(means[near] - values.mean()) <= widest[near]]
        if not near.size:
            continue
        spread, moved = values.std(), rounding[near]
        tolerance = np.maximum(min(_ROUNDING, spread / 20), moved * (moved < spread / 4))
        apart = np.maximum(
            np.abs(means[near] - values.mean()), np.abs(block[peak, near] - values[peak])
        )
        for at, most in zip(near[apart <= tolerance], tolerance[apart <= tolerance], strict=True):
            if np.abs(block[:, at] - values).max() <= most:
                (maybe if _could_be_chance(values) else sure).setdefault(numbers.columns[at], why)
    return maybe | sure if len(sure) > 1 else sure  # a rare label's copy comes with the others


def _could_be_chance(values: Array) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return len(values) - counts.max() < 4 or (len(values) < _FEWEST_ROWS and len(counts) < 5)


def _rounding(block: Array) -> Array:
    """Return how far each column may have moved when it was rounded to the digits that it shows."""
    moved = np.zeros(block.shape[1])
    with np.errstate(over="ignore"):
        for digits in range(4):
            left = np.flatnonzero(moved == 0)
            for rows in (block[:3], block):  # the first few rows settle most columns
                part = rows[:, left]
                left = left[(np.abs(part - part.round(digits)) < 1e-9).all(axis=0)]
            moved[left] = 0.51 / 10**digits
    return moved


def _families(columns: pd.Index, names: list[str]) -> Iterator[list[str]]:
    """Yield the sets of columns that are named after the labels, as n_cat is after share_cat."""
    listed = columns.tolist()
    spaced = _GAPS.sub(" ", "\n".join(fold_all(listed))).split("\n")
    by_words = dict(zip(spaced, listed, strict=False))
    own = stems(names)
    for words in by_words:
        before, found, after = f" {words} ".partition(f" {own[0]} ")
        if found:
            family = [by_words.get(f"{before} {stem} {after}".strip()) for stem in own]
            if all(family):
                yield [name for name in family if name]


def _other_form(block: Array, strength: Array, target: str) -> str | None:
    """Say how a column for each label gives the annotation in another form, if it does."""
    block = np.nan_to_num(block)
    totals = block.sum(axis=1, keepdims=True)
    if len(block) < _FEWEST_ROWS or block.min() < 0 or not totals.all():
        return None
    is_whole = (block % 1 == 0).all()
    if is_whole and target not in ("ranks", "binary"):
        shares = strength / np.abs(strength).sum(axis=1, keepdims=True)
        if np.abs(block / totals - shares).max() <= min(2 * _ROUNDING, shares.std(0).max() / 4):
            return "it is the count behind a share"
    if block.min() >= 1 and block.max() <= block.shape[1] and _same_order(-block, strength):
        return "it is a label's rank"
    is_shares = np.ptp(totals) <= 0.05 * totals.max()
    if is_shares and target in ("ranks", "binary") and _same_order(block, strength):
        return "it is the share behind the annotation"
    return None


def _same_order(ours: Array, theirs: Array) -> bool:
    """Tell whether no row reverses two labels, among rows too many and too varied for chance."""
    order = np.lexsort((ours, theirs), axis=1)
    steps = np.diff(np.take_along_axis(ours, order, axis=1), axis=1)
    commonest = np.unique(order, axis=0, return_counts=True)[1].max()
    unusual = len(order) - commonest
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= 100 and unusual >= _FEWEST_ROWS)


def _labels_named(column: pd.Series, names: list[str], is_top: Array) -> Array | None:
    """Return the label that each cell names (-1 if empty), or None if the cells are not labels."""
    codes, cells = distinct(column)
    if not 2 <= len(cells) <= len(names):
        return None
    keys = [label_key(cell_text(cell)) for cell in cells]
    for spellings in (map(label_key, names), stems(names)):
        by_key = {key: at for at, key in enumerate(spellings)}
        if all(key in by_key for key in keys):
            return np.array([*(by_key[key] for key in keys), -1])[codes]
    if not _SUMMARY_NAME.search(fold(str(column.name))):
        return None
    # A column such as majority_label may spell the labels in its own way.
    meant = [int(is_top[codes == code].sum(axis=0).argmax()) for code in range(len(cells))]
    return np.array([*meant, -1])[codes] if len(set(meant)) == len(meant) else None
