"""Options mean what was typed: narrow floats, repeated options and columns, and plans."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import evenhand
from evenhand import EvenhandError
from evenhand.core.options.commands import AuditOptions
from evenhand.data import reading
from evenhand.data.tables import Table, widened
from evenhand.jobs.audit import gathering
from evenhand.store.folder import load_model
from evenhand.store.scorers import Batch
from tests.support import audit, group, run

pytestmark = pytest.mark.usefixtures("blank_charts")
RANDOM = np.random.default_rng(0)
DECILE = RANDOM.integers(1, 11, 900)
ROWS = {
    "g": RANDOM.choice(["a", "b", "c"], 900, p=[0.5, 0.3, 0.2]),
    "age": RANDOM.integers(18, 90, 900),
    "level": RANDOM.integers(1, 4, 900),
    "y": (RANDOM.random(900) < DECILE / 11).astype(int),
    "s": DECILE / 10,
    "band": np.array(["Low", "Medium", "High"])[np.searchsorted([4, 7], DECILE)],
}


def test_narrow_floats_are_the_decimals_that_print():
    sizes = 10.0 ** RANDOM.uniform(-12, 6, 50_000) * RANDOM.choice([-1, 1], 50_000)
    every_half = np.arange(0x6800, dtype=np.uint16).view(np.float16)
    for narrow in (sizes.astype(np.float32), np.arange(10_000, dtype=np.float32) / 1000, every_half):
        wide = widened(pl.Series(narrow)).to_numpy()
        assert (wide.astype(narrow.dtype) == narrow).all()
        # At a power of two the shortest decimal may lie on the far side, and ties may go either way.
        assert np.mean(wide == narrow.astype(str).astype(float)) > 0.999
    odd = widened(pl.Series([None, np.inf, 0, 3e38, 1e-44], dtype=pl.Float32))
    assert odd.to_list() == [None, np.inf, 0, float(np.float32(3e38)), float(np.float32(1e-44))]


@pytest.mark.parametrize("form", ["float32", "float16", "Float32", "folder", "streamed"])
def test_a_stored_score_meets_its_own_threshold(tmp_path, monkeypatch, form):
    data = ROWS | {"s": ROWS["s"].astype(np.float16 if form == "float16" else np.float32)}
    if form == "Float32":
        data = pd.DataFrame(data).astype({"s": form})
    elif form == "folder":
        pl.DataFrame(data)[:400].write_parquet(tmp_path / "a.parquet")
        pl.DataFrame(ROWS)[400:].write_parquet(tmp_path / "b.parquet")
        data = tmp_path
    elif form == "streamed":
        monkeypatch.setattr(gathering, "MOST_ROWS_HELD", 300)
        monkeypatch.setattr(reading, "PART_ROWS", 200)
    for threshold in (0.1, 0.7, 0.9):
        rate = audit(data, threshold=threshold)["groups"][0]["metrics"]["selection_rate"]["value"]
        assert rate == pytest.approx(np.mean(ROWS["s"] >= threshold))


def test_a_stored_number_stays_below_its_own_edge():
    result = audit(ROWS | {"g": ROWS["s"].astype(np.float32)}, bins="g=0.3")
    assert group(result, "<=0.3")["n"] == np.sum(DECILE <= 3)


def test_predict_reads_narrow_floats_as_its_model_was_fitted(tmp_path):
    options = {"outcome": "y", "protected": "g", "score": "s", "goal": "tpr_gap<=0.9", "remedies": "none"}
    evenhand.mitigate(ROWS, **options, threshold=0.7, features="age", out=tmp_path)
    model = load_model(tmp_path)
    batch = Batch(Table(pl.DataFrame({"s": np.float32([0.1, 0.7])}), np.arange(2)))
    assert model.decide(batch).score.tolist() == [0.1, 0.7]
    earlier = replace(model, about=replace(model.about, binary_floats=True))
    assert earlier.decide(batch).score.tolist() == np.float32([0.1, 0.7]).tolist()


@pytest.fixture
def twice(tmp_path):
    frame = pd.DataFrame(ROWS)
    pd.concat([frame, frame[["s", "age"]]], axis=1).to_csv(tmp_path / "twice.csv", index=False)
    return tmp_path / "twice.csv"


@pytest.mark.parametrize("selected", [["Medium,High"], ["medium", "High"], ["High", "Medium, High"]])
def test_several_decisions_agree_with_their_score(twice, selected):
    common = ["audit", twice, "--outcome", "y", "--protected", "g", "--json"]
    by_score = run(*common, "--score", "s", "--threshold", 0.5).json
    by_band = run(*common, "--decision", "band", *(word for value in selected for word in ("--selected", value))).json
    for name in ("tpr", "fpr"):
        assert [g["metrics"][name] for g in by_band["groups"]] == [g["metrics"][name] for g in by_score["groups"]]


def test_selected_labels_with_commas_and_their_favourable_side():
    def whole(labels, **options):
        data = ROWS | {"d": np.array(labels)[np.searchsorted([4, 7], DECILE)]}
        result = audit(data, decision="d", outcome=None, **options)
        return result["options"]["selected"], result["groups"][0]["metrics"]["favourable_rate"]["value"]

    high, low = pytest.approx(np.mean(DECILE > 7)), pytest.approx(np.mean(DECILE <= 4))
    assert whole(["No", "Yes", "Yes, urgent"], selected=["Yes, urgent"]) == ("Yes, urgent", high)
    assert whole([1, 0, 2], selected="2,0", favourable=1)[1] == low
    assert whole(["a", "b", "c"], selected=["b", "c"], favourable="c")[1] == pytest.approx(np.mean(DECILE > 4))
    with pytest.raises(EvenhandError, match="No row of 'd' is 'z'"):
        whole(["a", "b", "c"], selected="b,z")


def test_a_repeated_column_is_one_only_if_its_cells_are_equal(twice):
    assert reading.read_table(twice, ["s"], AuditOptions(), every_column=True).frame.columns == list(ROWS)
    frame = pd.DataFrame(ROWS)
    assert audit(pd.concat([frame, frame["s"]], axis=1))["groups"] == audit(frame)["groups"]
    with pytest.raises(EvenhandError, match="2 columns called 's'"):
        audit(pd.concat([frame, 1 - frame["s"]], axis=1))


@pytest.mark.parametrize(
    "words",
    [
        "audit d --outcome a --outcome b",
        "audit d --out a --out b",
        "audit d --plan a --plan b",
        "study d --test a --test b",
        "mitigate d --seed 0 --seed 1",
        "predict m d --out a --out b",
        "demo --out evenhand-demo --out b",
        "audit d --reference sex=F --reference Sex=M",
        "audit d --bins age=40 --bins age=none",
    ],
)
def test_a_second_value_is_refused(words):
    result = run(*words.split())
    assert result.status == 2
    assert words.split()[-2] in result.err
    assert "Keep one" in result.err


def test_edges_accumulate():
    assert AuditOptions.parse_one("bins", ["age=70", "Age=40,55"]) == {"age": (40, 55, 70)}


@pytest.fixture
def plan(tmp_path):
    evenhand.audit(ROWS, outcome="y", score="s", threshold=0.5, protected="g,age,level", out=tmp_path)
    return tmp_path / "plan.toml"


def test_a_plan_keeps_its_references_and_bands_on_other_rows(plan):
    saved = tomllib.loads(plan.read_text())
    edges = np.quantile(ROWS["age"], [0.25, 0.5, 0.75], method="inverted_cdf").tolist()
    assert saved["bins"] == {"age": edges, "level": []}
    assert saved["reference"]["g"] == "a"
    later = ROWS | {"g": np.where(np.arange(900) % 3, "b", ROWS["g"]), "age": ROWS["age"] + 3}
    result = evenhand.audit(later, plan=plan).to_dict()
    assert {row["reference"][0] for row in result["comparisons"] if row["attributes"] == ["g"]} == {"a"}
    assert group(result, f"<={edges[0]:g}")["n"] == np.sum(later["age"] <= edges[0])


def test_the_default_reference_is_recorded_and_has_enough_people():
    groups = np.repeat([None, "few", "a", "b"], [400, 250, 150, 100])
    person = np.where(groups == "few", 0, np.arange(900))
    assert audit(ROWS | {"g": groups, "p": person}, cluster="p", min_group=11)["options"]["reference"] == {"g": "a"}


def test_options_beside_a_plan_override_it_column_by_column(plan):
    def used(**options):
        options = evenhand.audit(ROWS, plan=plan, **options).options
        return options.bins, options.reference

    bins, reference = used()
    assert used(protected="G") == ({}, {"g": "a"})
    assert used(reference="G=b") == (bins, {"age": reference["age"], "level": reference["level"], "G": "b"})
    assert used(bins="age=30") == (bins | {"age": (30,)}, reference | {"age": ">30"})
    assert used(merge="g=b+a")[1] == reference | {"g": "b+a"}
    assert used(exclude="g=a")[1] == reference | {"g": "b"}
