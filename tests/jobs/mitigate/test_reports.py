"""What a mitigation's reports show, and what they keep back."""

import gzip
import re

import openpyxl
import polars as pl
import pytest

import evenhand
from tests.mitigations import cohort, counts, scored
from tests.support import group, run

HOSTILE = {"a": "<script>alert(1)</script>", "b": "=SUM(A1) $1-$2 [bold]"}


def cells_of(folder):
    book = openpyxl.load_workbook(folder / "tables.xlsx")
    return {sheet.title: [list(row) for row in sheet.iter_rows()] for sheet in book}


def test_a_users_text_stays_text(tmp_path):
    result = scored(cohort().with_columns(pl.col("g").replace(HOSTILE)), out=tmp_path)
    assert "<script" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(cell.data_type != "f" for rows in cells_of(tmp_path).values() for row in rows for cell in row)
    assert HOSTILE["b"] in repr(result)
    assert {"front", "groups"} <= set(result.plots)


def test_a_small_group_is_named_and_cannot_be_had_by_subtraction(tmp_path):
    def with_rare(table, rows):
        return table.with_columns(g=pl.when(pl.int_range(pl.len()) < rows).then(pl.lit("rare")).otherwise("g"))

    result = scored(with_rare(cohort(), 4), test=with_rare(cohort(1_003, seed=1), 3), out=tmp_path)
    record, sheets = result.to_dict(), cells_of(tmp_path)
    assert [each["values"] for each in record["not_judged"]] == [["rare"]]
    assert group(record, "rare")["hidden"]
    assert all(each["values"] != ["rare"] for each in record["changes"])
    assert record["rule"]["thresholds"][-1]["threshold"] == record["rule"]["common"]
    assert "g rare" in repr(result)
    shown = [cell.value for row in sheets["Gains and losses"] for cell in row if isinstance(cell.value, int | float)]
    assert shown
    assert all(count % 5 == 0 for count in shown)
    assert not re.search(r"1,003|>1003<", (tmp_path / "report.html").read_text(encoding="utf-8"))
    [chosen] = [row for row in sheets["Candidates"] if row[0].value == result.chosen]
    exact = result.candidates.filter(id=result.chosen)["test_selection_rate"][0]
    assert round(exact, 4) not in [cell.value for cell in chosen]


def test_closing_a_gap_by_serving_one_group_worse_is_flagged_plainly():
    result = scored(cohort(12_000), threshold=0.1, goal="tpr_gap<=0.03", maximize="accuracy")
    assert [(each["values"], each["extent"]) for each in result.to_dict()["levelling_down"]] == [(["a"], "only")]
    assert all("closes only because g a is served worse" in text for text in (repr(result), result.to_html()))


def test_readmission_under_a_capacity(data_dir, tmp_path):
    """The published file, as it is. Where race was not recorded, readmissions are reached less."""
    published = gzip.decompress((data_dir / "diabetes130" / "diabetic_data.csv.gz").read_bytes())
    header, *lines = published.decode().splitlines(keepends=True)
    for name, tested in (("train.csv", False), ("test.csv", True)):
        own = [line for line in lines if (int(line.split(",")[1]) % 7 < 2) == tested]
        (tmp_path / name).write_bytes("".join([header, *own]).encode())
    features = "number_inpatient,number_emergency,number_diagnoses,time_in_hospital,discharge_disposition_id"
    ran = run(
        *("mitigate", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--out", tmp_path / "out", "--json"),
        *("--outcome", "readmitted", "--positive", "<30", "--protected", "race", "--missing", "?"),
        *("--capacity", "10%", "--cluster", "patient_nbr", "--exclude", "discharge_disposition_id=11,13,14,19,20,21"),
        *("--goal", "tpr_gap<=0.05", "--features", features, "--learners", "logistic", "--folds", "2"),
        *("--attribute-use", "direct", "--remedies", "group-thresholds"),
    )
    record = ran.json
    assert (record["rows"]["used"], record["status"]) == (99_343, "estimate_only")
    gaps = [
        each for each in record["before"]["all"]["comparisons"] if (each["metric"], each["verdict"]) == ("tpr", "gap")
    ]
    assert [each["values"] for each in gaps] == [[None]]
    assert gaps[0]["difference"]["value"] == pytest.approx(-0.15, abs=0.05)
    prediction = evenhand.predict(
        tmp_path / "out", tmp_path / "test.csv", keep="readmitted,race,discharge_disposition_id"
    )
    assert "--exclude" in prediction.to_dict()["warnings"][0]
    kept = prediction.table.filter(~pl.col("discharge_disposition_id").is_in(["11", "13", "14", "19", "20", "21"]))
    kept = kept.with_columns(pl.col("decision").replace("<30", "yes"), y=pl.col("readmitted").replace("<30", "yes"))
    assert counts(kept, kept["decision"]) == group(record)["counts"]
    assert counts(kept, kept["decision"], race="?") == group(record, None)["counts"]


def shared_candidates(folder):
    """By id, the workbook's validation and test figures."""
    rows = [[cell.value for cell in row] for row in cells_of(folder)["Candidates"]]
    header, *rows = rows[[row[0] for row in rows].index("Candidate") :]
    gap = [index for index, name in enumerate(header) if name == "tpr_gap"]
    return {row[0]: [row[index] for index in gap] for row in rows}


def test_gains_and_losses_are_rounded_by_the_size_of_a_hidden_person(tmp_path):
    table = cohort(3_000, seed=1).with_columns(who=pl.int_range(pl.len()))
    frequent = table.head(1).with_columns(g=pl.lit("rare"), who=pl.lit(-1, pl.Int64), y=pl.lit("yes"))
    train = cohort().with_columns(who=pl.int_range(pl.len()) + 10_000)
    scored(train, test=pl.concat([table, *[frequent] * 30]), cluster="who", out=tmp_path)
    rows = [[cell.value for cell in row] for row in cells_of(tmp_path)["Gains and losses"]]
    shown = [count for row in rows if row[0] in ("All", "g a") for count in row[2:]]
    assert len(shown) == 24
    assert all(count % 80 == 0 for count in shown)


def test_a_rate_that_rounding_withholds_never_makes_a_shared_gap_look_smaller(tmp_path):
    """The largest group covers for the hidden one, has few events, and is the one that the score misses."""
    sizes = [("a", 0.1, "no", 300), ("a", 0.1, "yes", 14), ("a", 0.9, "yes", 4), ("rare", 0.5, "no", 3)]
    sizes += [(name, *each) for name in "bc" for each in ((0.1, "no", 100), (0.9, "yes", 50), (0.2, "no", 5))]
    table = pl.DataFrame([row for *row, count in sizes for _ in range(count)], ["g", "s", "y"], orient="row")
    result = scored(table, test=table, goal="tpr_gap<=0.1", threshold=0.5, remedies="none", out=tmp_path)
    assert result.candidates["test_tpr_gap"].to_list() == [pytest.approx(14 / 18)]
    validation, test = shared_candidates(tmp_path)[result.chosen]
    assert validation == 0.78
    assert not isinstance(test, int | float)


def test_the_front_says_that_the_choice_is_inside_the_goal_only_where_it_is():
    assert "lies inside the band" in scored(cohort()).to_html()
    assert "lies inside the band" not in scored(cohort(), remedies="none").to_html()


def test_a_test_set_that_was_large_enough_is_not_just_told_to_grow():
    result = scored(cohort(2_000), test=cohort(1_500, seed=1).with_columns(pl.col("s") * 0.55))
    assert result.to_dict()["rows_to_confirm"]["rows"] < 1_500
    assert "unlucky or is unlike the training rows" in result.to_html()


@pytest.mark.parametrize("small_in", ["test", "training"])
def test_a_group_hidden_in_one_part_cannot_be_had_from_the_pooled_rates(small_in, tmp_path):
    """The group is the worst served, so `min_tpr` gives its exact rate in the part where it is large."""

    def table(selected, missed, negatives):
        sizes = [("a", 0.9, "yes", 160), ("a", 0.2, "yes", 40), ("a", 0.1, "no", 300)]
        sizes += [("b", 0.9, "yes", 80), ("b", 0.2, "yes", 20), ("b", 0.1, "no", 100)]
        sizes += [("c", 0.9, "yes", selected), ("c", 0.2, "yes", missed), ("c", 0.1, "no", negatives)]
        return pl.DataFrame([row for *row, count in sizes for _ in range(count)], ["g", "s", "y"], orient="row")

    def pooled_rates(selected):
        parts = table(20, 30, 40), table(selected, 3 - selected, 2)
        train, test = parts if small_in == "test" else parts[::-1]
        scored(train, test=test, goal="tpr_gap<=0.1", threshold=0.5, remedies="none", out=tmp_path)
        return [[cell.value for cell in row] for row in cells_of(tmp_path)["With no remedy"]]

    one = pooled_rates(1)
    assert any(row[1] == "g c" and row[3] == pytest.approx(21 / 53, abs=0.05) for row in one)
    assert one == pooled_rates(2)
