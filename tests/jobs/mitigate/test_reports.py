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
