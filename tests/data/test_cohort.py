"""What cells mean: labels, numbers, groups, and the rows that are left out."""

import numpy as np
import pytest

from evenhand import EvenhandError
from tests.support import audit, group


def table(**columns):
    rows = len(next(iter(columns.values())))
    return {"y": np.arange(rows) % 2, "s": np.linspace(0, 1, rows), "g": ["a"] * rows} | columns


def sizes(data, **options):
    return {each["values"][0]: each["n"] for each in audit(data, **options)["groups"][1:]}


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        (["Male", " male", "Male", "MALE "], {"Male": 4}),
        (["1", "1.0", "2", "NA"], {"1": 2, "2": 1, None: 1}),
        (["NA", "None", "EU", ""], {"EU": 1, "NA": 1, "None": 1, None: 1}),
        (["01", "1", "01"], {"1": 1, "01": 2}),
        (np.array([1.0, np.nan, 2.0, -0.0, 0.0]), {"0": 2, "1": 1, "2": 1, None: 1}),
        (np.array([-128, 127, 127], dtype=np.int8), {"-128": 1, "127": 2}),
        (np.array([True, False, True]), {"false": 1, "true": 2}),
    ],
)
def test_spellings_of_one_label_are_one_group(cells, groups):
    assert sizes(table(g=cells)) == groups


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (-1, 1), ("FALSE", "True"), ("no", "Yes"), ("0.0", "1")])
def test_the_positive_outcome_is_inferred_for_known_pairs(no, yes):
    assert group(audit(table(y=[no, no, yes])))["counts"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 1}


def test_a_named_outcome_is_set_against_the_rest_and_unknown_ones_are_left_out():
    result = audit(table(y=["NO", ">30", "?", "<30"]), positive="<30")
    assert group(result)["counts"] == {"tp": 1, "fp": 0, "fn": 0, "tn": 2}
    assert result["rows"] == {"read": 4, "used": 3}


def test_a_dash_is_missing_among_zeros_and_ones_but_a_label_beside_a_plus():
    assert audit(table(y=["0", "-", "1"]))["rows"]["used"] == 2
    assert audit(table(y=["+", "-", "-"]), positive="+")["rows"]["used"] == 3


@pytest.mark.parametrize("cells", [["0,25", "0,75"], ["25%", "75 %"], [" .25", "7.5E-1"]])
def test_numbers_as_people_type_them(cells):
    assert group(audit(table(s=cells)))["metrics"]["brier"]["value"] == pytest.approx(0.0625)


def test_an_ambiguous_comma_is_not_guessed():
    with pytest.raises(EvenhandError, match="decimals or thousands"):
        audit(table(s=["1,250", "2,500"]))


def test_left_out_rows_are_counted_by_reason_and_group():
    data = table(g=list("aabbbb"), s=["1", "?", "-999", "0", "1", "0"], ward=[1, 1, 1, 13, 1, 1])
    left_out = audit(data, missing="-999", exclude="ward=13")["left_out"]
    counted = {each["reason"]: {g["values"][0]: g["n"] for g in each["groups"]} for each in left_out}
    assert counted == {"excluded by ward": {"b": 1}, "no score": {"a": 1, "b": 1}}


def test_many_numbers_get_quartile_bands_and_a_note():
    data = table(g=np.repeat(np.arange(1, 21), 3))
    assert sizes(data) == {"<=5": 15, "(5,10]": 15, "(10,15]": 15, ">15": 15}
    assert any("quartiles" in note for note in audit(data)["notes"])
    assert len(sizes(data, bins="g=none")) == 20


def test_an_open_ended_age_gets_a_band_only_where_it_fits():
    data = table(g=["30", "70", ">89"])
    assert sizes(data, bins="g=40,70") == {"<=40": 1, "(40,70]": 1, ">70": 1}
    with pytest.raises(EvenhandError, match="either of two bands"):
        audit(data, bins="g=40,95")


@pytest.mark.parametrize("ids", [np.arange(200), [f"P{n}" for n in range(200)], [f"P{n}" for n in range(30_000)]])
def test_an_id_given_as_protected_is_told_so(ids):
    with pytest.raises(EvenhandError, match="cluster="):
        audit(table(g=ids))


def test_small_groups_are_counted_in_people():
    data = table(g=["a"] * 40 + ["b"] * 40, id=[*range(40), *[100, 101] * 20])
    assert sizes(data, min_group=11, cluster=False) == {"a": 40, "b": 40}
    assert sizes(data, min_group=11, cluster="id") == {"a": 40, "b": None}


def test_intersections_are_tuples_that_no_label_can_imitate():
    result = audit(table(g=["a & b", "a"], h=["c", "b & c"]), protected="g,h", intersect=True)
    assert [each["values"] for each in result["groups"][-2:]] == [["a", "b & c"], ["a & b", "c"]]


@pytest.mark.parametrize("weights", [[1, -1], [1, 1e200], [1, "heavy"]])
def test_an_unusable_weight_is_named(weights):
    with pytest.raises(EvenhandError, match=r"'w' has .* in row 2"):
        audit(table(w=weights), weight="w")


def test_a_group_cannot_be_merged_into_two():
    with pytest.raises(EvenhandError, match="'b' twice"):
        audit(table(g=list("abcabc")), merge=["g=a+b", "g=B+c"])


def test_a_flag_beside_three_numbered_outcomes_is_not_read_as_selecting_nobody():
    data = table(y=[0, 1, 2, 2], d=[0, 0, 1, 1])
    with pytest.raises(EvenhandError, match="selected="):
        audit(data, decision="d", positive=2)
    assert audit(data, decision="d", positive=2, selected=1)["groups"][0]["counts"]["tp"] == 2
