"""What every result offers to a tracker and to a figure of the caller's."""

import io
import posixpath
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import evenhand
from evenhand.datasets.demo import demo_cohort
from evenhand.report.flat import flat_figures

ROWS = demo_cohort(1500).with_columns(sex=pl.format(r"$\{}$", "sex"))
COLUMNS = {"outcome": "readmitted", "protected": "age,sex", "bins": "age=60"}
JOBS = {
    "audit": {"score": "risk", "threshold": [0.2, 0.3], "compare": "earlier_visits"},
    "scan": {"score": "risk", "jobs": 1},
    "study": {"drop": "risk", "learners": "logistic", "folds": 2, "jobs": 1},
    "mitigate": {"score": "risk", "goal": "tpr_gap<=0.3", "attribute_use": "direct", "jobs": 1},
}


@pytest.fixture(scope="module", params=JOBS)
def result(request):
    return getattr(evenhand, request.param)(ROWS, **COLUMNS, **JOBS[request.param])


def assert_mlflow_accepts(figures):
    """The rules of `mlflow.utils.validation`, and of its store of files."""
    for name, figure in figures.items():
        assert re.fullmatch(r"\w[/\w.\- ]{0,249}", name)
        assert posixpath.normpath(name) == name
        assert posixpath.dirname(name) not in figures
        assert type(figure) is float and np.isfinite(figure)


def test_every_figure_of_the_tables_has_a_name_of_its_own(result):
    assert_mlflow_accepts(figures := result.to_metrics())
    tables = [getattr(result, name).drop(labels.split(), strict=False) for name, labels in result._FIGURES.items()]
    numbers = [np.ravel(table.select(pl.selectors.numeric().cast(float))) for table in tables]
    assert len(figures) == np.isfinite(np.concatenate(numbers)).sum() > 0


def test_names_are_readable():
    result = evenhand.audit(ROWS, **COLUMNS, score="risk", threshold=0.2)
    figures, selected = result.to_metrics(), ROWS.filter(readmitted=1).select("age", hit=pl.col("risk") >= 0.2)
    assert figures["groups/age/le_60/tpr"] == pytest.approx(selected.filter(pl.col("age") <= 60)["hit"].mean())
    assert figures["groups/age/gt_60/tpr.low"] < selected.filter(pl.col("age") > 60)["hit"].mean()


@given(
    st.lists(
        st.text("aA<>=./ _é\n", max_size=4) | st.text(max_size=2).map(("x" * 300).__add__), unique=True, max_size=12
    )
)
def test_any_labels_stay_distinct(labels):
    table = pl.DataFrame({"group": pl.Series(labels, dtype=pl.String), "value": range(len(labels))})
    assert_mlflow_accepts(figures := flat_figures("groups", table, ["group"]))
    assert len({name.casefold() for name in figures}) == len(labels)


def test_every_chart_draws_into_the_callers_axes(result):
    charts = {name.split()[0]: name for name in result.plots}
    for name in charts.values():
        own, figure = result.plot(name), Figure()
        other, ax = figure.subplots(2)
        assert result.plot(name, ax=ax) is figure
        assert ax.has_data() and not other.has_data()
        assert [len(axis.lines) for axis in figure.axes[1:]] == [len(axis.lines) for axis in own.axes]
    figure.savefig(io.BytesIO(), format="svg")


def test_a_chart_of_several_panels_takes_as_many_axes():
    result, figure = evenhand.audit(ROWS, **COLUMNS, score="risk", threshold=0.2), Figure()
    result.plot(ax=(axes := figure.subplots(1, 3)))
    assert all(axis.has_data() for axis in axes) and len(figure.axes) == 3
    figure.savefig(io.BytesIO(), format="svg")
    assert len(result.plot(ax=Figure().add_axes((0.2, 0.2, 0.5, 0.5))).axes) == 3
    with pytest.raises(evenhand.EvenhandError, match="has 3 panels"):
        result.plot(ax=Figure().subplots(2))
