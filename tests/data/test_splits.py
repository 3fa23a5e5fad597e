import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import EvenhandError
from evenhand.data.splits import folds, hold_out, split_cohort
from tests.learn.tables import options_of, patients


@given(st.integers(0, 10_000), st.integers(2, 10))
def test_folds_test_each_row_once_and_spread_each_class_evenly(seed, count):
    outcome = np.random.default_rng(seed).choice(3, 200, p=[0.8, 0.18, 0.02])
    rows = np.arange(0, 200, 2)
    found = folds(rows, count, [outcome], None, seed)
    assert sorted(np.concatenate([fold.test for fold in found])) == rows.tolist()
    assert all(sorted([*fold.train, *fold.test]) == rows.tolist() for fold in found)
    assert np.ptp([np.bincount(outcome[fold.test], minlength=3) for fold in found], axis=0).max() <= 1


@given(st.integers(0, 10_000))
def test_no_person_is_on_both_sides(seed):
    random = np.random.default_rng(seed)
    person, outcome, rows = random.integers(60, size=200), random.integers(2, size=200), np.arange(200)
    for split in [hold_out(rows, 0.2, [outcome], person, seed), *folds(rows, 4, [outcome], person, seed)]:
        assert len(split.test)
        assert not set(person[split.train]) & set(person[split.test])


def test_the_held_out_share_is_stratified_and_follows_the_seed():
    outcome, rows = np.repeat([0, 1], [500, 268]), np.arange(768)
    first, again, other = (hold_out(rows, 0.2, [outcome], None, seed).test for seed in (0, 0, 1))
    assert np.bincount(outcome[first]).tolist() in ([100, 54], [101, 53])
    assert first.tolist() == again.tolist() != other.tolist()


def test_too_few_people_for_the_folds_are_refused():
    with pytest.raises(EvenhandError, match="Lower folds="):
        folds(np.arange(9), 4, [], np.arange(9) % 3, 0)


def test_a_test_file_may_differ_in_column_order_case_and_type(tmp_path):
    frame = pl.DataFrame(patients())
    frame[200:].select(frame.columns[::-1]).rename(str.upper).write_csv(tmp_path / "test.csv")
    cohort, split = split_cohort(frame[:200], tmp_path / "test.csv", 0.2, options_of())
    assert split.test.tolist() == list(range(200, 300))
    assert cohort.outcome.tolist() == frame["y"].to_list()
    assert cohort.table.frame["x"].cast(pl.Float64).to_list() == frame["x"].to_list()


def test_a_test_file_that_lacks_a_column_is_refused():
    frame = pl.DataFrame(patients())
    with pytest.raises(EvenhandError, match="no column 'x'"):
        split_cohort(frame[:200], frame[200:].drop("x"), 0.2, options_of())


def test_a_person_in_the_test_file_is_kept_out_of_training():
    frame = pl.DataFrame({**patients(), "who": np.arange(300) % 280})
    cohort, split = split_cohort(frame[:200], frame[200:], 0.2, options_of(cluster="who"))
    assert split.train.tolist() == list(range(20, 200))
    assert "20 training rows" in cohort.notes[-1]


def test_the_training_file_is_refused_as_its_own_test_file():
    with pytest.raises(EvenhandError, match="same as"):
        split_cohort(patients(), patients(), 0.2, options_of())


@pytest.mark.parametrize("name", ["patient_nbr", "Subject ID", "MRN"])
def test_a_repeated_person_is_kept_together_without_being_named(name):
    person = np.arange(300) % 100
    cohort, split = split_cohort({**patients(), name: person}, None, 0.2, options_of())
    assert not set(person[split.train]) & set(person[split.test])
    assert "taken as --cluster" in cohort.notes[-1]
