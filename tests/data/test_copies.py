import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.data.copies import find_copies
from evenhand.data.splits import split_cohort
from tests.learn.tables import options_of


def oversampled(rows=300, seed=0):
    """Noise, in which each positive is there three times. Returns the table, and each row's original."""
    random = np.random.default_rng(seed)
    columns = {f"lab_{name}": random.normal(size=rows).round(2) for name in "abcd"}
    table = pl.DataFrame({**columns, "g": random.choice(["F", "M"], rows), "y": 1 * (random.random(rows) < 0.25)})
    original = random.permutation(np.repeat(np.arange(rows), 1 + 2 * table["y"].to_numpy()))
    return table[original], original


@pytest.mark.parametrize("seed", range(40))
def test_rows_that_repeat_by_chance_are_no_copies(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([100, 1000, 5000]))
    shared = random.normal(size=rows) * random.choice([0, 1, 2])
    cuts = [np.sort(random.normal(size=random.integers(1, 12))) for _ in range(random.integers(2, 9))]
    table = pl.DataFrame([np.digitize(shared + random.normal(size=rows), edges) for edges in cuts], orient="col")
    outcome = pl.Series(shared + random.normal(size=rows) > random.choice([0, 2]))
    assert find_copies([*table, outcome]) is None
    assert find_copies([*table.to_dummies(), outcome]) is None


def test_copies_are_found_under_new_row_numbers_and_blank_rows_are_left_alone():
    table, original = oversampled()
    blanks = table.clear(100)
    copies = find_copies(pl.concat([table, blanks]).with_row_index().get_columns())
    original = np.r_[original, -1 - np.arange(100)]
    assert np.array_equal(copies[:, None] == copies, original[:, None] == original)
    assert find_copies(pl.concat([table.unique(), blanks]).get_columns()) is None


def test_no_copy_of_a_test_row_is_trained_on_unless_asked():
    table, original = oversampled()
    for test in (None, table.tail(100)):
        cohort, split = split_cohort(table if test is None else table.head(-100), test, 0.25, options_of())
        assert not set(original[split.train]) & set(original[split.test])
        assert any(f"{len(table) - 300} rows are copies" in note for note in cohort.notes)
    _, split = split_cohort(table, None, 0.25, options_of(cluster="none"))
    assert set(original[split.train]) & set(original[split.test])


def test_a_study_learns_nothing_from_copied_noise():
    options = {"outcome": "y", "protected": "g", "learners": "forest", "trees": 10, "folds": 2}
    result = evenhand.study(oversampled()[0], **options).to_metrics()
    assert result["groups/g/forest/all/none/cv/All/auc"] < 0.6  # With the copies parted, it is 0.74.


def test_a_scan_learns_nothing_from_copied_noise():
    result = evenhand.scan(oversampled()[0], outcome="y").to_metrics()
    aucs = [value for name, value in result.items() if name.endswith("/auc")]
    assert np.median(aucs) < 0.6  # With the copies parted, it is 0.9.
