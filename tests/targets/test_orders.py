import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp

from labeldist.targets.orders import Noise, Orders, strict_places


def orders(ranks, unordered):
    return Orders.from_ranks(np.array([ranks], dtype=float), np.array(unordered))


@pytest.mark.parametrize(
    ("ranks", "unordered", "spread", "offset", "margin", "means"),
    [
        ([3, 2, 1], False, 1 / 8, 7 / 8, 3 / 16, [19 / 64, 19 / 32, 57 / 64]),
        ([1, 1, 1], True, 1 / 4, 3 / 4, 1 / 4, [5 / 8] * 3),
        ([2, 2, 1], False, 1 / 6, 2 / 3, 1 / 4, [5 / 12, 5 / 12, 5 / 6]),
        ([2, 2, 1], True, 5 / 32, 3 / 8, 5 / 16, [29 / 64, 29 / 64, 29 / 32]),
        ([3, 2, 2, 2, 1], False, 9 / 40, 11 / 8, 27 / 136, np.array([1, 2, 2, 2, 3]) * 163 / 544),
        ([2, 3, 0, 2, 1, 2], True, 7 / 36, 5 / 4, 7 / 36, np.array([43, 19, 0, 43, 67, 43]) / 72),
    ],
)
def test_closed_forms_match_hand_calculations(ranks, unordered, spread, offset, margin, means):
    row = orders(ranks, unordered)
    assert_allclose(np.ravel(row.error_terms()), [spread, offset])
    assert_allclose(row.default_margin(), [[margin]])
    assert_allclose(row.mean(), [means], atol=1e-15)


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize(
    ("ranks", "unordered"),
    [([2, 1, 3], False), ([2, 1, 2], False), ([2, 1, 2, 3], True), ([1, 2, 1, 2], [0, 1, 0, 1])],
)
def test_the_sampler_agrees_with_rejection_sampling(ranks, unordered, stratified):
    rng, margin, ranks = np.random.default_rng(0), 0.08, np.array(ranks)
    loose = np.broadcast_to(unordered, ranks.shape).astype(bool)
    proposals = rng.random((300_000, len(ranks)))
    for j in np.flatnonzero(~loose):
        proposals[:, j] = proposals[:, np.argmax(ranks == ranks[j])]
    gaps = proposals[:, :, None] - proposals[:, None, :]
    fits = (gaps[:, ranks[:, None] < ranks] >= margin).all(axis=1) & (proposals >= margin).all(
        axis=1
    )

    row = orders(ranks, loose)
    if stratified:
        noise = Noise.stratified(1, len(ranks), 4000, rng, np.float64)
        draws = row.draw(noise, np.zeros(1, int), margin)[0].T
    else:
        draws = row.sample(4000, rng, margin)[0]
    for direction in (*np.eye(len(ranks)), *rng.normal(size=(3, len(ranks)))):
        assert ks_2samp(draws @ direction, proposals[fits] @ direction).pvalue > 1e-3


@pytest.mark.parametrize("m", [2, 7, 32, 33, 126, 130])
@pytest.mark.parametrize("spoilt", [0.1, 0.9])
def test_strict_rankings_among_others_are_told_apart_and_levelled(m, spoilt):
    rng = np.random.default_rng(m)
    ranks = rng.random((200, m)).argsort(axis=1) + 1.0
    for row in ranks[:: round(1 / spoilt)]:
        place = rng.integers(m)
        row[place] = rng.choice([0, np.nan, 1, m + 1, row[place] + 0.5, row[place] + 256, 1e30])
    is_strict = [sorted(row) == list(range(1, m + 1)) for row in ranks]
    assert strict_places(ranks)[1].tolist() == is_strict
    levels = [[len(set(row[row >= rank])) * (rank > 0) for rank in row] for row in ranks]
    assert Orders.from_ranks(ranks, False).level.tolist() == levels


def test_more_labels_than_a_small_integer_holds():
    ranks = np.arange(1.0, 301)[None]
    mean = Orders.from_ranks(ranks, False).mean()
    assert_allclose(mean / mean.sum(), 2 * ranks[:, ::-1] / (300 * 301))


def test_irrelevant_labels_change_no_group_however_many_there_are():
    rng = np.random.default_rng(0)
    ranks = rng.choice([0, 1, 2, 3, 9, np.nan], (500, 8))
    unordered = (ranks == 9) | (rng.random((500, 1)) < 0.5)
    few = Orders.from_ranks(ranks, unordered)
    many = Orders.from_ranks(*(np.pad(each, [(0, 0), (0, 200)]) for each in (ranks, unordered)))
    for name in ("level", "slot", "first", "last"):
        assert_allclose(getattr(few, name), getattr(many, name)[:, :8])
