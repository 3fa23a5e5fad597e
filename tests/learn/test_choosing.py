from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from evenhand import EvenhandError
from evenhand.data.splits import split_cohort
from evenhand.learn.choosing import CONSTANT, DATES, ID_LIKE, choose_features
from evenhand.learn.leaks import without_leaks
from tests.learn.tables import choice_of, options_of, patients

ROWS = 300
DAYS = [date(2020, 1, 1) + timedelta(days=(7 * index) % 40) for index in range(ROWS)]
SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S"]


def reasons(choice):
    return {each.name: each.reason for each in choice.unused}


def feature(name, cells, **options):
    return choice_of({**patients(), name: cells}, **options).every.only([name]).columns[0]


def test_constant_and_id_like_columns_are_left_out_and_named():
    random = np.random.default_rng(0)
    odd = {
        "site": ["A"] * ROWS,
        "empty": [None] * ROWS,
        "row": np.arange(ROWS),
        "shuffled": random.permutation(ROWS),
        "chart": random.choice(9_000_000, ROWS, replace=False) + 1_000_000,
        "name": [f"P{index}" for index in range(ROWS)],
        "patient": np.arange(ROWS) % 40,
    }
    choice = choice_of({**patients(), **odd, "cost": random.lognormal(9, 2, ROWS).round()})
    assert reasons(choice) == dict.fromkeys(odd, ID_LIKE) | {"site": CONSTANT, "empty": CONSTANT}
    assert choice.every.names == ("g", "x", "ward", "near", "cost")
    assert all(repr(name) in " ".join(choice.notes) for name in odd)


def test_protected_columns_are_inputs_only_where_features_names_them():
    assert choice_of(patients()).inputs.names == ("x", "ward", "near")
    assert choice_of(patients(), features="X,G").inputs.names == ("g", "x")
    assert choice_of(patients(), drop="WARD").inputs.names == ("x", "near")


def test_the_outcome_cannot_be_a_feature():
    with pytest.raises(EvenhandError, match="both outcome= and features="):
        choice_of(patients(), features="x,y")


@pytest.mark.parametrize("spelling", [None, *SPELLINGS])
def test_dates_in_any_spelling_are_left_out_or_when_named_count_as_days(spelling):
    cells = [day.strftime(spelling) if spelling else day for day in DAYS]
    assert reasons(choice_of({**patients(), "seen": cells})) == {"seen": DATES}
    days = feature("seen", cells, features="x,seen").values
    assert days.tolist() == [(day - date(1970, 1, 1)).days for day in DAYS]


def test_a_day_and_month_that_could_be_swapped_are_not_guessed():
    with pytest.raises(EvenhandError, match="YYYY-MM-DD"):
        feature("seen", ["01/02/2020", "03/04/2020"] * (ROWS // 2), features="x,seen")


@pytest.mark.parametrize(
    "cells",
    [["INF", "CARD", "1"], ["02139", "10001", "94305"], ["250.83", "V57", "401"], ["10-20", "20-30", "30-40"]],
)
def test_codes_are_levels(cells):
    assert len(feature("code", cells * (ROWS // 3)).levels) == 3


def test_a_few_words_among_numbers_are_missing_and_named():
    cells = [*map(str, np.arange(ROWS - 4) % 50), "Refused", "refused", "NA", ">89"]
    np.testing.assert_allclose(feature("age", cells).values[-4:], [np.nan, np.nan, np.nan, 89])
    assert "refused" in " ".join(choice_of({**patients(), "age": cells}).notes)


@pytest.mark.parametrize(
    ("above", "below"),
    [("{} kg", "-{} kg"), ("${}", "-${}"), ("{}", "({})"), ("{}", "{}-"), ("{}\u00a0\u20ac", "-{}\u00a0\u20ac")],
)
@pytest.mark.parametrize("thousands", ["", ",", "\u202f"])
def test_numbers_with_a_unit_or_an_accountants_sign_are_numbers(above, below, thousands):
    values = np.random.default_rng(0).normal(0, 2000, ROWS).round(2)
    cells = [(below if each < 0 else above).format(f"{abs(each):,}".replace(",", thousands)) for each in values]
    assert feature("cost", cells).values.tolist() == values.tolist()


def test_a_file_and_a_frame_give_the_same_features(tmp_path):
    frame = pl.DataFrame({**patients(), "flag": [True, False, None] * (ROWS // 3), "seen": DAYS})
    frame.write_csv(tmp_path / "table.csv")
    digests = [[each.digest for each in choice_of(data).every] for data in (frame, tmp_path / "table.csv")]
    assert digests[0] == digests[1]


def screened(data, **given):
    options = options_of(**given)
    cohort, split = split_cohort(data, None, 0.2, options, several_classes=True)
    return without_leaks(choose_features(cohort.table, options), cohort, split.train, options)


def test_copies_of_the_outcome_are_left_out_and_named():
    data, noise = patients(), np.random.default_rng(1).random(ROWS)
    copies = {
        "recoded": np.where(data["y"], "Dead", "alive"),
        "cut_from": 4 * data["y"] + 3 * noise,
        "filled_for_one_class": np.where(data["y"], noise, np.nan),
    }
    choice = screened({**data, **copies, "strong": data["y"] + 0.4 * np.random.default_rng(2).normal(size=ROWS)})
    assert set(reasons(choice)) == set(copies)
    assert "strong" in choice.inputs.names
    assert all(repr(name) in choice.notes[-1] for name in copies)


def test_a_named_copy_is_kept_with_a_note():
    data = patients()
    choice = screened({**data, "copy": 1 - data["y"]}, features="x,copy")
    assert "copy" in choice.inputs.names
    assert "gives the outcome away" in choice.notes[-1]


def test_a_file_sorted_by_outcome_and_a_persons_own_height_are_no_leaks():
    by_outcome = pl.DataFrame(patients()).sort("y")
    assert not screened(by_outcome).unused
    assert not screened(pl.concat([by_outcome.with_row_index("who")] * 40), cluster="who").unused


@pytest.mark.parametrize("cell", ["<=1,2,5", "<5 kg", "($5+"])
def test_a_bound_that_cannot_be_read_is_a_word_and_no_number(cell):
    assert np.isnan(feature("lab", [*map(str, np.arange(ROWS - 1) % 50), cell]).values[-1])
