import io
import json

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand
from evenhand import EvenhandError
from evenhand.jobs.scan.inputs import cut_numbers
from evenhand.learn.features import Feature
from tests.planted import confirmed, correlated, flagged, gap, scan
from tests.support import run

ROWS = 4000


def table(**columns):
    return gap("miscalibration", ROWS) | columns


def everything(result, folder):
    """The text of every output."""
    result.save(folder)
    book = openpyxl.load_workbook(io.BytesIO((folder / "tables.xlsx").read_bytes()))
    cells = [str(cell) for sheet in book for row in sheet.values for cell in row]
    return " ".join([repr(result), *((folder / name).read_text() for name in ("report.html", "result.json")), *cells])


def test_no_id_or_note_reaches_any_output(tmp_path):
    row, y = np.arange(ROWS), gap("miscalibration", ROWS)["y"]
    data = table(
        ref=[f"SECRET-{each}" for each in row],
        note=[f"SECRET seen by the doctor on day {each if each % 3 == 0 else y[each]}" for each in row],
        surname=[f"SECRET{each % 120}" for each in row],
        ward=np.where(row < 3, "SECRET ward", np.where(row % 2, "north", "south")),
        dose=["SECRET refused" if each == 5 else str(each % 40) for each in row],
        mrn=row + 7_654_000,
    )
    result = evenhand.scan(data, outcome="y", score="s")
    text = everything(result, tmp_path)
    assert "secret" not in text.casefold()
    assert "7654" not in repr(result)
    assert {each["name"] for each in result.to_dict()["unused_columns"]} == {"ref", "note", "surname", "mrn"}


def test_a_users_text_stays_text(tmp_path):
    data = table()
    data["<b>g</b>"] = np.where(data.pop("g") == "a", "=SUM(A1)", "<script>$1-$2[bold]")
    result = evenhand.scan(data, outcome="y", score="s")
    assert "<script>$1-$2[bold]" in everything(result, tmp_path)
    assert "<script>" not in result.to_html()
    assert not any(c.data_type == "f" for s in openpyxl.load_workbook(tmp_path / "tables.xlsx") for r in s for c in r)


def test_a_small_subgroup_is_hidden():
    data = correlated(0, 8000, 3, times=3.5, share=0.04).data
    [shown], hidden = confirmed(scan(data)), scan(data, min_group=250)["subgroups"][0]
    assert shown["people"] < 250
    assert hidden["hidden"]
    assert (hidden["confirmed"], hidden["fault"], hidden["n"], hidden["metrics"]) == (False, None, None, {})


def test_the_command_gives_what_the_call_does_and_its_plan_runs_again(tmp_path):
    data = table(x=np.random.default_rng(1).integers(90, size=ROWS))
    pl.DataFrame(data).write_csv(path := tmp_path / "t.csv")
    first = run("scan", path, "--outcome", "y", "--score", "s", "--protected", "g", "--json", "--out", tmp_path / "out")
    assert first.json == json.loads(json.dumps(scan(data, protected="g")))
    assert run("scan", path, "--plan", tmp_path / "out" / "plan.toml", "--json").json == first.json


def test_every_table_and_plot_can_be_had():
    result = evenhand.scan(table(h=np.arange(ROWS) % 2), outcome="y", score="s", protected="g,h", intersect=True)
    assert result.unknown_protected.filter("flagged")["column"].to_list() == ["g", "g & h"]
    assert result.subgroups["rule"].to_list() == ["g is b"]
    assert all(len(each) for each in (result.categories, result.differences, result.why, result.proxies))
    assert [bool(result.plot(name).axes) for name in result.plots] == [True, True]


def test_a_named_reference_replaces_everybody_else():
    data = table()
    data["g"][::7] = "c"
    found = {each["value"]: each for each in scan(data, protected="g", reference="g=c", threshold=0.3)["why"]}
    rows = (data["g"] == "c") & (data["y"] == 1)
    assert (found["b"]["against"], found["b"]["tpr_against"]) == ("c", pytest.approx((data["s"][rows] >= 0.3).mean()))


@pytest.mark.parametrize(
    ("score", "warning"),
    [(lambda d: -d["s"], "reversed"), (lambda d: d["y"] * 1.0, "leaked"), (lambda d: 0 * d["s"], "everybody")],
)
def test_a_strange_score_gets_a_warning(score, warning, tmp_path):
    data = table()
    assert warning in everything(evenhand.scan(data | {"s": score(data)}, outcome="y", score="s"), tmp_path)


def test_a_wide_table_flags_only_its_one_faulty_column():
    noise = np.random.default_rng(1).normal(size=(150, ROWS))
    assert flagged(scan(table(**{f"x{index}": each for index, each in enumerate(noise)}))) == ["g"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"outcome": None}, "outcome="),
        ({"y": np.arange(ROWS) < 3}, {}, "at least 10 people"),
        ({"y": np.arange(ROWS) % 3}, {}, "positive="),
        ({"g": np.zeros(ROWS)}, {}, "No column is left"),
        ({}, {"score": None, "drop": "s", "protected": "g"}, "Give score="),
        ({}, {"min_group": 5000}, "min_group="),
    ],
)
def test_what_cannot_be_scanned_is_refused(change, options, message):
    with pytest.raises(EvenhandError, match=message):
        scan(table(**change), **options)


def test_the_band_below_a_cap_does_not_end_at_one_persons_value():
    values = np.minimum(np.random.default_rng(0).normal(90, 20, ROWS), 100)
    cut = cut_numbers(Feature("x", values), None, 30)
    assert not np.isin(cut.edges, values).any()
    assert cut.fine.levels[-2] == "100"


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(-6, 9), st.sampled_from([0, 1, 9]), st.integers(20, 400))
def test_every_number_lies_in_the_band_that_names_it(seed, power, digits, rows):
    generator = np.random.default_rng(seed)
    values = generator.lognormal(0, generator.uniform(0.1, 3), rows).round(digits) * 10.0**power
    values[generator.random(rows) < 0.1] = np.nan
    cut = cut_numbers(Feature("x", values), None, 5)
    assert (cut.is_blank == np.isnan(values)).all()
    for band in range(len(cut.edges) + 1):
        (above, at_most), inside = cut.ends(band, band), values[cut.fine.codes == band]
        assert len(inside) >= 5
        assert above is None or inside.min() > above
        assert at_most is None or inside.max() <= at_most
    assert len(set(cut.coarse().levels)) == len(cut.coarse().levels)
