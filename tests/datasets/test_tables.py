import csv
import gzip

import polars as pl
import pytest

from evenhand.datasets.adult import load_adult
from evenhand.datasets.compas import load_compas
from evenhand.datasets.diabetes130 import load_length_of_stay, load_readmission
from evenhand.datasets.pima import load_pima
from evenhand.datasets.support2 import load_support2
from evenhand.datasets.thyroid import load_thyroid


def test_adult_has_the_papers_rows_and_ratios(data_dir):
    adult = load_adult(data_dir)
    assert adult.height == 45_222
    assert set(adult["income"]) == {">50K", "<=50K"}
    rich = adult["income"] == ">50K"
    privileged = [adult["age"] <= 40, adult["sex"] == "Male", adult["race"].is_in(["White", "Asian-Pac-Islander"])]
    assert [round(rich.filter(~p).mean() / rich.filter(p).mean(), 2) for p in privileged] == [2.14, 0.36, 0.48]


def test_pima_has_the_known_counts_of_missing_values(data_dir):
    pima = load_pima(data_dir)
    assert pima["diabetes"].sum() == 268
    assert pima.null_count().row(0) == (0, 5, 35, 227, 374, 11, 0, 0, 0)


def test_thyroid_has_the_groups_and_classes_of_the_thesis(data_dir):
    train, test = load_thyroid(data_dir)
    assert train.schema == test.schema
    assert (train.height, train["age"].max()) == (2_800, 94)
    age = test["age"]
    assert [(age <= 40).sum(), age.is_between(41, 70).sum(), (age > 70).sum()] == [316, 476, 180]
    assert dict(test["binding_protein"].value_counts().rows()) == {"negative": 942, "increased": 25, "decreased": 5}
    assert (train["tsh_measured"] == train["tsh"].is_not_null()).all()


def test_compas_gives_propublicas_false_positive_rates(data_dir):
    rates = load_compas(data_dir).filter(two_year_recid=0).group_by("race").agg((pl.col("decile_score") >= 5).mean())
    assert dict(rates.rows())["Caucasian"] == pytest.approx(0.2345, abs=1e-4)
    assert dict(rates.rows())["African-American"] == pytest.approx(0.4485, abs=1e-4)


def test_compas_drops_the_names_and_repeated_columns_of_the_publishers_file(data_dir, tmp_path):
    header, *lines = (data_dir / "compas/compas.csv").read_text().splitlines()
    (tmp_path / "compas").mkdir()
    wide = [f"name,{header},decile_score", *(f"someone,{line},0" for line in lines)]
    (tmp_path / "compas/compas.csv").write_text("\n".join(wide))
    assert load_compas(tmp_path).equals(load_compas(data_dir))


def test_readmission_leaves_out_death_and_hospice(data_dir):
    with gzip.open(data_dir / "diabetes130/diabetic_data.csv.gz", "rt") as file:
        left_out = {"11", "13", "14", "19", "20", "21"}
        expected = [
            row["readmitted"] for row in csv.DictReader(file) if row["discharge_disposition_id"] not in left_out
        ]
    stays = load_readmission(data_dir)
    assert stays["readmitted"].to_list() == expected
    assert "None" in stays["A1Cresult"]
    assert "?" not in stays["race"]


def test_length_of_stay_holds_nothing_from_the_stay_itself(data_dir):
    stays = load_length_of_stay(data_dir)
    assert (stays.height, round(stays["long_stay"].mean(), 2)) == (101_766, 0.52)
    assert not [name for name in stays.columns if name.startswith(("num_", "diag", "time", "discharge", "readm"))]
    assert sorted(set(stays["age"])) == list(range(5, 100, 10))


def test_support2_is_not_shifted_by_its_row_names(data_dir):
    patients = load_support2(data_dir)
    assert patients.select("age", "sex", "hospdead", "adlsc").row(1) == (60.33899, "female", 1, 1.0)
    assert patients["hospdead"].sum() == 2_360
    assert not {"death", "d.time", "slos", "sfdm2"} & set(patients.columns)
