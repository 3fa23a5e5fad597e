"""Test rows that come in their own file."""

import numpy as np
import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.core.options.commands import StudyOptions
from evenhand.data.splits import split_cohort

ROWS = np.arange(100)
TRAIN = pl.DataFrame({"patient_id": ROWS, "y": ROWS % 2, "g": np.where(ROWS % 3, "Male", "Female"), "x": ROWS / 7})
TEST = TRAIN.with_columns(pl.col("patient_id", "x") + 100)


def split(test, **options):
    return split_cohort(TRAIN, test, 0.2, StudyOptions(outcome="y", protected=("g",), **options), several_classes=True)


def test_a_patient_with_one_row_in_each_file_is_kept_out_of_training():
    assert split(TEST.with_columns(patient_id=ROWS + 70))[1].train.tolist() == list(range(70))
    assert split(TEST)[0].cluster is None


@pytest.mark.parametrize("positive", [None, "1"])
@pytest.mark.parametrize("outcome", [ROWS % 2 + 1, np.where(ROWS % 2, "yes", "no")])
def test_outcomes_that_are_coded_another_way_are_refused(outcome, positive):
    with pytest.raises(EvenhandError, match="which no training row has"):
        split(TEST.with_columns(y=pl.Series(outcome)), positive=positive)


def test_booleans_join_zeros_and_ones():
    assert split(TEST.cast({"y": pl.Boolean}))[0].classes == ("0", "1")


def test_a_column_that_is_coded_another_way_is_named():
    assert "In 'g', no --test row" in split(TEST.with_columns(pl.col("g").str.head(1)))[0].notes[0]
    assert not split(TEST)[0].notes
