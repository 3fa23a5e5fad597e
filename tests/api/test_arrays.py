"""Values go wherever a column's name does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import evenhand
from evenhand import EvenhandError

x, noise, other, weight = np.random.default_rng(0).random((4, 240))
ROWS = pd.DataFrame(
    {"y": 1 * (noise < x), "s": x, "t": other, "w": weight, "g": 1 * (other < 0.5), "h": 1 * (weight < 0.4)}
).assign(who=np.arange(240) // 2)
ROLES = {"outcome": "y", "score": "s", "protected": "g", "weight": "w", "cluster": "who", "compare": "t"}
FORMS = {
    "pandas": lambda column: column,
    "polars": pl.from_pandas,
    "arrow": pa.array,
    "numpy": pd.Series.to_numpy,
    "list": pd.Series.tolist,
    "tensor": lambda column: torch.tensor(column.to_numpy()[:, None], requires_grad=column.dtype == float),
}


def figures(data=None, **columns):
    return evenhand.audit(data, threshold=0.5, **columns).groups.drop("protected").rows()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_values_give_what_names_give(form):
    expected = figures(ROWS, **ROLES)
    assert figures(**{role: form(ROWS[name]) for role, name in ROLES.items()}) == expected
    for role, name in ROLES.items():
        assert figures(ROWS, **ROLES | {role: form(ROWS[name])}) == expected


@pytest.mark.parametrize(
    "protected",
    [
        ROWS[["g", "h"]],
        pl.from_pandas(ROWS[["g", "h"]]),
        ROWS[["g", "h"]].to_numpy(),
        ["g", ROWS["h"].tolist()],
        {"g": ROWS["g"], "h": ROWS["h"].to_numpy()},
        ROWS.columns[4:6],
        np.array(["g", "h"]),
    ],
)
def test_several_protected_columns(protected):
    assert figures(ROWS, **ROLES | {"protected": protected}) == figures(ROWS, **ROLES | {"protected": "g,h"})


def test_values_go_beside_any_table(tmp_path):
    ROWS.drop(columns="s").to_csv(file := tmp_path / "rows.csv", index=False)
    expected = figures(ROWS, outcome="y", score="s", protected="g")
    for data in (file, pl.scan_csv(file), pl.read_csv(file), pa.table(ROWS), dict(ROWS.items()) | {"model": "v2"}):
        assert figures(data, outcome="y", score=x, protected="g") == expected


def test_a_short_list_holds_values_unless_it_names_columns():
    rows = {"y": [0, 1, 0, 1], "d": [0, 1, 1, 1], "0": list("aabb"), "a": [1] * 4, "b": [2] * 4}
    for protected in (list("aabb"), [0]):
        result = evenhand.audit(rows, outcome="y", decision="d", protected=protected, min_group=1)
        assert set(result.groups["group"]) == {"All", "a", "b"}


def test_changed_values_do_not_replace_the_column_that_they_came_from():
    result = evenhand.audit(ROWS, outcome=ROWS["y"], decision=ROWS["s"] >= 0.5, compare="s", protected=ROWS["g"])
    assert (result.options.outcome, result.options.decision, result.options.protected) == ("y", "s (decision)", ("g",))


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        (None, {"score": ROWS["s"][::-1]}, "different pandas indexes"),
        (ROWS[::-1], {}, "different pandas indexes"),
        (ROWS[:100], {}, "differ in length"),
        (None, {"score": x[:200]}, "differ in length"),
        (None, {"score": np.column_stack([1 - x, x])}, r"\[:, 1]"),
        (None, {"protected": "g"}, "no column 'g'"),
        (None, {"outcome": "y", "score": "s", "protected": "g"}, "There is no data"),
    ],
)
def test_rows_that_may_not_belong_together_are_refused(data, columns, message):
    with pytest.raises(EvenhandError, match=message):
        figures(data, **{"outcome": ROWS["y"], "score": ROWS["s"], "protected": ROWS["g"]} | columns)


def test_a_fix_needs_no_table():
    fix = evenhand.mitigate(outcome=ROWS["y"], score=x, protected=ROWS["g"], goal="tpr_gap<=0.5", jobs=1)
    assert fix.model.predict(ROWS, score=x).table.equals(fix.model.predict(ROWS, score="s").table)
    assert fix.model.predict(ROWS, score=x).to_metrics()["rows.read"] == len(ROWS)


PEOPLE = pd.DataFrame(
    {"y": ROWS["y"], "lab": x, "age": 20 + 70 * other, "sex": np.random.default_rng(1).choice(["F", "M"], 240)}
).assign(w=weight, old=lambda rows: rows["age"] > 65)
QUICK = {"goal": "tpr_gap<=0.9", "learners": "logistic", "remedies": "none", "folds": 2, "jobs": 1}


@pytest.mark.parametrize(
    ("values", "unused"),
    [
        ({"protected": PEOPLE["sex"]}, "sex"),
        ({"protected": PEOPLE["sex"].to_numpy()}, "sex"),
        ({"protected": PEOPLE["sex"] == "F"}, "sex"),
        ({"protected": {"gender": PEOPLE["sex"].map({"F": "Female", "M": "Male"})}}, "sex"),
        ({"protected": pd.cut(PEOPLE["age"], [0, 50, 100])}, "age"),
        ({"protected": PEOPLE["age"].between(40, 60).to_numpy()}, "age"),
        ({"protected": PEOPLE["age"] / 10}, "age old"),
        ({"outcome": PEOPLE["y"].map({0: "no", 1: "yes"}), "weight": weight.tolist()}, "sex w"),
        ({"weight": weight / weight.mean()}, "sex w"),
    ],
)
def test_a_column_given_by_its_values_is_no_input(values, unused):
    model = evenhand.mitigate(PEOPLE, **{"outcome": "y", "protected": "sex"} | values, **QUICK).model
    assert set(model.columns) == set(PEOPLE) - {"y", *unused.split()}


def test_equal_values_are_the_column_and_a_recoding_is_named():
    given = {"outcome": PEOPLE["y"].to_numpy(), "protected": PEOPLE["sex"].tolist(), "weight": weight}
    options = evenhand.audit(PEOPLE, decision=PEOPLE["y"].to_numpy(), **given).options
    assert (options.outcome, options.protected, options.weight, options.decision) == ("y", ("sex",), "w", "decision")
    result = evenhand.mitigate(PEOPLE, outcome="y", protected=PEOPLE["sex"] == "F", **QUICK)
    assert "Left out as another form of 'sex (protected)': 'sex'" in " ".join(repr(result).split())


def test_values_beside_test_rows():
    train, test = PEOPLE[:160], PEOPLE[160:]
    by_name = evenhand.mitigate(train, test=test, outcome="y", protected="sex", **QUICK)
    by_values = evenhand.mitigate(train, test=test, outcome=train["y"].to_numpy(), protected=train["sex"], **QUICK)
    assert by_values.groups.equals(by_name.groups)
    with pytest.raises(EvenhandError, match="cover only the training rows"):
        evenhand.mitigate(train, test=test, outcome="y", protected=train["sex"] == "F", **QUICK)
