"""One grammar for cells, whatever a column's role, and the files that hold them."""

import zipfile
from datetime import timedelta

import numpy as np
import polars as pl
import pyreadstat
import pytest

from evenhand import EvenhandError
from evenhand.core.options.cohort import CohortOptions, FileOptions
from evenhand.data import reading
from evenhand.data.dates import DAY, read_times
from evenhand.data.groups import fit_groups
from evenhand.data.ids import are_names
from evenhand.data.numbers import NumberFormat, numbers
from evenhand.data.sources import delimited
from evenhand.data.tables import Column
from evenhand.jobs.audit import gathering
from evenhand.store.groups import KnownGroups
from tests.learn.tables import choice_of
from tests.support import audit, group

ROWS = 200
RANDOM = np.random.default_rng(0)
COST = RANDOM.integers(500, 9000, ROWS)
FRAME = pl.DataFrame(
    {"g": RANDOM.choice(["a", "b"], ROWS), "s": RANDOM.random(ROWS).round(2), "y": RANDOM.integers(0, 2, ROWS)}
).with_columns(cost=COST)
SWAPPED = str.maketrans(".,", ",.")
SPELLINGS = {
    "dollars": lambda value: f"${value:,}",
    "euros": lambda value: f"{value:,.2f} \u20ac".translate(SWAPPED),
    "unit": lambda value: f"{value} mg/dL",
    "swiss": lambda value: f"{value:,}".replace(",", "'"),
    "timedelta": lambda value: str(timedelta(days=int(value))),
}


def column(cells, name="x", **known):
    return Column(name, pl.Series(cells), np.arange(len(cells)) + 1, **known)


def inputs(data, **options):
    return {feature.name: feature for feature in choice_of(data, **options).every}


def counts(result):
    return [(row["values"], row["counts"]) for row in result["groups"]]


def streamed(monkeypatch):
    monkeypatch.setattr(gathering, "MOST_ROWS_HELD", 50)
    monkeypatch.setattr(reading, "PART_ROWS", 40)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1_000)


@pytest.fixture
def german(tmp_path):
    frame = FRAME.with_columns(cost=pl.Series([f"{value:,}".translate(SWAPPED) for value in COST]))
    frame.write_csv(tmp_path / "german.csv", separator=";", decimal_comma=True)
    return tmp_path / "german.csv"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_role_reads_a_spelling_alike(spelling):
    spelt = FRAME.with_columns(cost=pl.Series(list(map(SPELLINGS[spelling], COST))))
    for role in ({"score": "cost", "threshold": 4000, "weight": "cost"}, {"protected": "cost", "compare": "cost"}):
        assert audit(spelt, **role) == audit(FRAME, **role)
    assert inputs(spelt)["cost"].values.tolist() == COST.tolist()


def test_a_saved_format_reads_each_cell_alone():
    values = (10 ** RANDOM.uniform(-1, 7, 60) * RANDOM.choice([-1, 1], 60)).round(3)
    values[::2] = values[::2].round()
    values[:3] = 1200, 1.125, 0.5
    for table in ({}, SWAPPED):
        cells = [f"{value:,.3f}".removesuffix(".000").translate(table) for value in values]
        written = NumberFormat.from_dict(NumberFormat.of(column(cells, marks_in_file="")).to_dict())
        assert written.numbers(column(cells)).tolist() == values.tolist()
        assert [written.numbers(column([cell]))[0] for cell in cells] == values.tolist()


def test_a_saved_format_refuses_another_unit_or_mark():
    written = NumberFormat.of(column(["60 kg", "70.5 kg", "81"]))
    assert written.numbers(column(["<5 kg", "64"])) == pytest.approx([5, 64])
    with pytest.raises(EvenhandError, match="'130 lb' in row 1"):
        written.numbers(column(["130 lb"]))
    with pytest.raises(EvenhandError, match="decimals or thousands"):
        written.numbers(column(["1.200"], marks_in_file=","))


@pytest.mark.parametrize(
    "cells", [["1", "2", "3a"], ["1.2.3"], ["1,23,4"], ["10d", "3m"], ["10:30"], ["$5", "\u20ac5"]]
)
def test_what_is_no_number(cells):
    with pytest.raises(EvenhandError, match="not a number"):
        numbers(column(cells))


def test_points_beside_decimal_commas_mark_thousands(german, monkeypatch):
    assert inputs(german)["cost"].values.tolist() == COST.tolist()
    options = {"weight": "cost", "threshold": 0.5}
    expected = counts(audit(FRAME, **options))
    assert counts(audit(german, **options)) == expected
    streamed(monkeypatch)
    assert counts(audit(german, **options)) == expected


def test_a_file_with_both_marks_needs_the_option(german):
    frame = pl.read_csv(german, separator=";", infer_schema=False).with_columns(code=pl.lit("345.1"))
    frame.write_csv(german, separator=";")
    with pytest.raises(EvenhandError, match=r"'cost' has .* decimals or thousands"):
        audit(german, weight="cost")
    assert counts(audit(german, weight="cost", decimal="comma")) == counts(audit(FRAME, weight="cost"))
    assert numbers(column(["1,250"], decimal=".")).tolist() == [1250]
    assert numbers(column(["1.125", "0.5"], decimal=",")).tolist() == [1.125, 0.5]


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_few_words_in_a_score_are_counted_as_left_out(in_parts, monkeypatch):
    words = ["refused", "pending", "#DIV/0!", "see note"]
    cells = FRAME["s"].cast(pl.String).scatter([3, 50, 120, 190, 7], [*words, "<0.01"])
    if in_parts:
        streamed(monkeypatch)
    result = audit(FRAME.with_columns(s=cells))
    assert [(row["reason"], row["n"]) for row in result["left_out"]] == [("no score", 4)]
    assert any("'s' holds numbers" in note for note in result["notes"])
    assert np.isnan(inputs(FRAME.with_columns(lab=cells))["lab"].values).sum() == 4
    with pytest.raises(EvenhandError, match="'high' in row 1,"):
        audit(FRAME.with_columns(s=cells.scatter(range(30), "high")))


def test_durations_are_days_in_any_source(tmp_path):
    waits = [timedelta(minutes=int(value) // 2) for value in COST]
    frame = FRAME.with_columns(wait=pl.Series(waits))
    frame.write_parquet(tmp_path / "waits.parquet")
    frame.to_pandas().to_csv(tmp_path / "waits.csv", index=False)
    spelt = [
        frame.with_columns(wait=cells) for cells in (frame["wait"].dt.to_string("polars"), pl.Series(map(str, waits)))
    ]
    for data in (tmp_path / "waits.parquet", tmp_path / "waits.csv", frame.to_pandas(), *spelt):
        assert inputs(data)["wait"].values == pytest.approx(COST // 2 / 1440)


def test_serial_dates_are_dates_or_are_named():
    serials = 45_000 + COST // 20
    choice = choice_of(FRAME.with_columns(admitted=serials, z=serials, admission_cost=serials - 25_000))
    assert [unused.name for unused in choice.unused] == ["admitted"]
    assert [note[:3] for note in choice.notes if "serial" in note] == ["'z'"]
    times = read_times(column(["45109.5", "2023-07-03"], "charttime"), None, None).instant / DAY
    assert times.to_list() == [19540.5, 19541]


def test_codes_keep_their_zeros_and_numbers_do_not(tmp_path):
    coded = FRAME.with_columns(g=pl.col("g").replace({"a": "345.1", "b": "345.10"}))
    result = audit(coded, reference="g=345.10")
    assert group(result, "345.10")["counts"] == group(audit(FRAME), "b")["counts"]
    assert result["comparisons"][0]["reference"] == ["345.10"]
    with pytest.raises(EvenhandError, match="last zero"):
        KnownGroups.of(*fit_groups(column(coded["g"]), CohortOptions())[:2])
    doses = FRAME.with_columns(g=pl.col("g").replace_strict({"a": 0.5, "b": 2.0}))
    doses.write_csv(tmp_path / "doses.csv", float_precision=2)
    assert counts(audit(tmp_path / "doses.csv")) == counts(audit(doses))


def test_value_labels_apply_code_by_code(tmp_path):
    health, ends = np.append(9, COST[1:] % 2 + 1), {1: "Lowest", 10: "Highest"}
    frame = FRAME.with_columns(health=health, decile=COST % 10 + 1, age=COST % 60 + 30)
    labels = {"health": {1: "Good", 2: "Poor"}, "decile": ends, "age": {89: "89 or older"}}
    pyreadstat.write_sav(frame, str(path := tmp_path / "rows.sav"), variable_value_labels=labels)
    read = inputs(path)
    assert set(read["health"].levels) == {"good", "poor", "9"}
    assert read["age"].values.tolist() == frame["age"].to_list()
    options = {"score": "decile", "threshold": 5, "protected": "age"}
    assert counts(audit(path, **options)) == counts(audit(frame, **options))


def test_another_id_that_repeats_is_named():
    ids = np.arange(ROWS) % 50
    notes = audit(FRAME.with_columns(case_no=ids, visit_id=ids, ProviderID=ids, batch_id=ids))["notes"]
    assert [note.split()[0] for note in notes if "--cluster" in note] == ["'case_no'"]
    for data in (FRAME.with_columns(case_no=np.arange(ROWS)), FRAME.with_columns(case_no=ids, mrn=np.arange(ROWS))):
        assert not any("--cluster" in note for note in audit(data)["notes"])


def test_names_are_known_by_their_values():
    given = ["Mary", "Tariq", "Jos\u00e9", "Oona", "Wei", "Priya"]
    pairs = [(first, last) for first in given for last in ("Sample", "O'Test", "Madeup", "Nobody", "Exam-Ple")]
    for spelling in ("{0} {1}", "{1}, {0}", "Dr. {0} {1}"):
        assert are_names(pl.Series([spelling.format(*pair) for pair in pairs]))
    for spelling in ("{0} {1} Hospital", "{0} Ward {1}", "St {0} {1}", "North {1}{0}"):
        assert not are_names(pl.Series([spelling.format(*pair) for pair in pairs]))
    frame = FRAME.with_columns(who=pl.Series([" ".join(pairs[row % 30]) for row in range(ROWS)]))
    assert "who" not in inputs(frame)
    with pytest.raises(EvenhandError, match="names"):
        inputs(frame, features="who")


def test_files_are_known_by_their_content(tmp_path):
    FRAME.write_ipc(tmp_path / "rows.feather", compression="lz4")
    FRAME.write_parquet(tmp_path / "part-0000")
    FRAME.with_columns(pl.col("g").cast(pl.Binary), blob=pl.lit(b"\xff")).write_parquet(tmp_path / "bytes.csv")
    FRAME.select(pl.lit(1).alias("PAR1"), pl.all()).write_csv(tmp_path / "genes.csv")
    with zipfile.ZipFile(tmp_path / "rows.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("export/rows.csv", "__MACOSX/export/._rows.csv", "readme.txt"):
            archive.writestr(name, FRAME.write_csv())
    for path in tmp_path.iterdir():
        assert counts(audit(path)) == counts(audit(FRAME))
    assert set(inputs(tmp_path / "bytes.csv")) == set(inputs(FRAME))


def test_a_zip_file_must_hold_one_table_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MOST_UNPACKED_BYTES", 100)
    for name, message in (("a.csv", "unpacks to over"), ("b.csv", "holds 'a.csv' and 'b.csv'")):
        with zipfile.ZipFile(tmp_path / "rows.zip", "a") as archive:
            archive.writestr(name, FRAME.write_csv())
        with pytest.raises(EvenhandError, match=message):
            reading.read_table(tmp_path / "rows.zip", (), FileOptions())


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("\u00a320k", "cp1252"), ("\u0416\u0435\u043d\u0441\u043a\u0438\u0439", "cp1251"), ("\u00a320k", "utf-8")],
)
def test_a_guessed_encoding_is_named(tmp_path, label, encoding):
    (path := tmp_path / "rows.csv").write_text(
        FRAME.with_columns(pl.col("g").replace("a", label)).write_csv(), encoding
    )
    result = audit(path)
    assert group(result, label)["n"] == (FRAME["g"] == "a").sum()
    assert any(encoding[2:] in note for note in result["notes"]) == (encoding != "utf-8")


def test_a_weak_guess_is_refused(tmp_path):
    label = "M\u0119\u017cczyzna"
    (path := tmp_path / "rows.csv").write_text(FRAME.with_columns(g=pl.lit(label)).write_csv(), "cp1250")
    with pytest.raises(EvenhandError, match="encoding is unclear"):
        audit(path)
    assert group(audit(path, encoding="cp1250"), label)["n"] == ROWS
