from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from evenhand.metrics.grouping import Partition, combine, numbered
from evenhand.metrics.histogram import BinningError, Grid, Histogram
from evenhand.metrics.ranking import Ranking, auc, average_precision
from evenhand.metrics.tally import Tally
from tests.support import scored_tables

finite = st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300)


def weights_by_key(keys, weight):
    totals = Counter()
    for key, each in zip(zip(*keys, strict=True), weight, strict=True):
        totals[key] += each
    return totals


@given(scored_tables())
def test_a_tally_is_sorted_and_keeps_the_weight_of_every_key(table):
    cell, y, s, w = (table["g"] == "a").astype(int), table["y"], table["s"], table["w"]
    tally = Tally.of_rows(cell, y, score=s, weight=w)
    assert (np.diff(tally.score) <= 0).all()
    assert tally.rows.sum() == len(y)
    found = weights_by_key((tally.cell, tally.outcome, tally.score), tally.weight)
    assert found == pytest.approx(weights_by_key((cell, y, s), w))


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-5, 5), max_size=30))
def test_keys_are_numbered_in_order(keys):
    distinct, position = numbered(np.array(keys, dtype=np.int64))
    assert distinct.tolist() == sorted(set(keys))
    assert distinct[position].tolist() == keys


@pytest.mark.parametrize("sizes", [(1, 255), (16, 16), (256, 1), (3, 300, 2), (5000, 5000, 5000)])
def test_combinations_keep_each_rows_codes(sizes):
    codes = np.random.default_rng(0).integers(0, sizes, (2000, len(sizes)))
    number, table = combine(list(codes.T), sizes)
    assert (table[number] == codes).all()
    assert len(table) == len(np.unique(codes, axis=0))


def histogram_of(score, grid, kind=None):
    return Histogram.of_rows(np.zeros(len(score), dtype=int) if kind is None else kind, score, None, grid)


@given(st.lists(finite | st.floats(0, 1), min_size=2, max_size=60), finite | st.floats(0, 1), st.data())
def test_a_histogram_does_not_depend_on_how_the_rows_were_cut(scores, edge, data):
    score, grid = np.array([*scores, edge]), Grid(8, edge)
    cut = data.draw(st.integers(0, len(score)))
    whole = histogram_of(score, grid)
    merged = Histogram.merged([histogram_of(score[:cut], grid), histogram_of(score[cut:], grid)], grid)
    for name in ("low", "high", "rows"):
        assert getattr(merged, name).tolist() == getattr(whole, name).tolist()
    assert whole.rows[whole.low[whole.bin] >= edge].sum() == (score >= edge).sum()


def test_few_distinct_scores_stay_exact():
    score = np.random.default_rng(0).integers(-50, 50, 5000) / 7
    histogram = histogram_of(score, Grid(100))
    assert histogram.low.tolist() == np.unique(score).tolist()
    assert not len(histogram.inexact_levels)


@pytest.mark.parametrize("bins", [8, 64, 512])
@pytest.mark.parametrize("worst_order", [False, True])
def test_the_stated_error_bounds_the_true_one(bins, worst_order):
    generator = np.random.default_rng(bins)
    score = 1 + generator.random(4000)
    y = (generator.random(4000) < score - 1).astype(int)
    if worst_order:
        score = np.floor(score * bins) / bins + y * 1e-9
    histogram = histogram_of(score, Grid(bins), y)
    tally = histogram.tally(np.zeros(2, dtype=int), np.arange(2), None, 2, scored=True)
    bound = BinningError.of(tally, [Partition((), ((),), np.zeros(1, dtype=int))], histogram.inexact_levels, 1)
    ranking = Ranking.of_tally(tally, tally.score)
    auc_error = abs(auc(ranking)[0] - roc_auc_score(y, score))
    assert auc_error <= bound.auc + 1e-12 <= 1 / bins
    assert abs(average_precision(ranking)[0] - average_precision_score(y, score)) <= bound.auprc + 1e-12
    assert not worst_order or auc_error == pytest.approx(bound.auc)
