import tomllib
from functools import partial

import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, count, false_negative_rate, false_positive_rate, selection_rate
from sklearn import metrics

import evenhand
from evenhand import CustomMetric, EvenhandError
from evenhand.jobs.audit import gathering
from tests.custom_metrics import DESIGNS, concordance, coverage, f2, false_finding_rate, log_loss, matthews
from tests.support import run, workbook_cells

risk, noise, weight, other = np.random.default_rng(0).random((4, 1600))
ROWS = pl.DataFrame({"y": 1 * (noise < risk), "w": weight + 0.1, "g": np.tile(["a", "b"], 800)}).with_columns(
    s=np.where(np.arange(1600) % 2, (risk + 2 * other) / 3, risk).round(1).clip(0.05, 0.95), who=np.arange(1600) // 4
)
COLUMNS = {"outcome": "y", "score": "s", "threshold": 0.5, "protected": "g"}


def audit(metric, data=ROWS, **options):
    return evenhand.audit(data, **COLUMNS | options, metric=metric)


def figures(result, name):
    return np.array(result.groups.filter(metric=name).select("value", "low", "high"), dtype=float)


@pytest.mark.parametrize("design", [{}, {"weight": "w", "cluster": "who"}])
def test_values_equal_fairlearns(design):
    of_decisions, of_scores = partial(metrics.fbeta_score, beta=2), metrics.roc_auc_score
    result = audit(["tpr", {"f2": of_decisions}, of_scores], **design)
    assert set(result.verdicts["metric"]) == {"tpr", "f2", "roc_auc_score"}
    for name, function, y_pred in (("f2", of_decisions, ROWS["s"] >= 0.5), ("roc_auc_score", of_scores, ROWS["s"])):
        weights = {"sample_weight": ROWS["w"].to_numpy()} if design else None
        columns = {"y_true": ROWS["y"], "y_pred": y_pred, "sensitive_features": ROWS["g"]}
        theirs = MetricFrame(metrics=function, sample_params=weights, **{k: v.to_numpy() for k, v in columns.items()})
        assert figures(result, name)[:, 0] == pytest.approx([theirs.overall, *theirs.by_group], abs=1e-12)


def test_a_rate_gets_the_built_in_ones_interval_even_where_it_is_perfect():
    rows = ROWS.head(200).with_columns(s=pl.when(g="a", y=1).then(0.9).otherwise("s"))
    result = audit({"recall": metrics.recall_score}, rows)
    assert figures(result, "recall") == pytest.approx(figures(result, "tpr"), abs=0.005)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_intervals_cover_and_identical_groups_seldom_differ(design):
    # With 300 samples, a share of 95% is itself uncertain by 2.5 points.
    assert all(0.915 <= rate <= 0.985 for rate in coverage([matthews, concordance], 300, 100, **design).values())
    assert false_finding_rate(f2, 40, **design) <= 0.05


def test_a_cost_that_rests_on_a_few_misses_is_covered():
    def cost(y_true, y_pred):
        return np.mean(500 * (y_true > y_pred) + 20 * y_pred)

    assert coverage([cost], 600, 150, threshold=0.12)["cost"] >= 0.93


@pytest.mark.parametrize(
    ("metric", "harmed", "assumed"),
    [
        (matthews, "b", "decisions, and higher"),
        (log_loss, "b", "scores, and lower"),
        ({"my error": lambda y, d: np.mean(y != d)}, "b", "decisions, and lower"),
        (CustomMetric(lambda y, s: np.mean((y - s) ** 2), needs_scores=True), "b", "scores, and lower"),
        (false_negative_rate, "b", "decisions, and lower"),
        ({"alarms": false_positive_rate}, "b", "decisions, and lower"),
        ({"minus loss": lambda y, d: -np.mean(y != d)}, "b", "decisions, and higher"),
        (CustomMetric(matthews, greater_is_better=False), "a", "decisions, and lower"),
    ],
)
def test_the_finding_names_the_group_on_the_wrong_side(metric, harmed, assumed):
    result = audit(metric)
    assert result.findings["group"].to_list() == [harmed]
    assert assumed in " ".join(repr(result).split())


def test_the_files_hold_it_and_the_plan_asks_for_it_again(tmp_path):
    result = audit({"recall": matthews}, out=tmp_path, threshold=[0.3, 0.5])
    assert result.findings["threshold"].to_list() == [0.3, 0.5]
    assert "have a lower recall" in (tmp_path / "report.html").read_text()
    assert "recall" in {cell.value for cell in workbook_cells(tmp_path / "tables.xlsx")}
    assert tomllib.loads((plan := tmp_path / "plan.toml").read_text())["metric"] == ["recall"]
    ROWS.write_csv(tmp_path / "rows.csv")
    assert "cannot hold a function" in run("audit", tmp_path / "rows.csv", "--plan", plan).err
    assert evenhand.audit(ROWS, plan=plan, metric={"recall": matthews}).groups.equals(result.groups)


def test_neither_the_order_nor_the_size_of_a_table_matters(monkeypatch):
    expected = figures(audit(log_loss, weight="w"), "log_loss")
    monkeypatch.setattr(gathering, "MOST_ROWS_HELD", 10)
    assert figures(audit(log_loss, ROWS.reverse(), weight="w"), "log_loss") == pytest.approx(expected, abs=1e-12)


def test_the_report_does_not_depend_on_a_hidden_groups_outcomes():
    few = ROWS.head(5).with_columns(g=pl.lit("c"))
    first, second = (audit(log_loss, pl.concat([ROWS, own])) for own in (few, few.with_columns(y=1 - pl.col("y"))))
    assert first.to_html() == second.to_html()


def test_a_group_where_it_fails_is_undefined():
    def picky(y_true, y_score):
        if y_true.all():
            raise ValueError(f"nobody is well at {y_score[0]}")
        return concordance(y_true, y_score)

    extra = [ROWS.filter(y=y).head(40).with_columns(g=pl.lit(name)) for y, name in enumerate("cd")]
    result = audit(picky, pl.concat([ROWS, *extra]))
    assert result.groups.filter(metric="picky")["why_undefined"].to_list()[3:] == [
        "its function gave nan, and only one outcome occurs",
        "its function raised ValueError: 'nobody is well at #.#'",
    ]
    assert result.verdicts["verdict"].to_list()[1:] == ["gap", "unclear", "unclear"]


def test_it_may_share_a_name_with_the_built_in_metric_that_it_is():
    assert audit({"f1": metrics.f1_score}).findings.equals(audit("f1").findings)


def test_a_function_that_hardly_varies_shows_no_gap():
    assert audit(CustomMetric(lambda y, d: 0.5 + 1e-12 * np.mean(y), greater_is_better=True)).verdict == "ok"


def test_several_classes():
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, 1600))
    result = evenhand.audit(outcome=y_true, decision=y_pred, protected=ROWS["g"], metric=metrics.cohen_kappa_score)
    value, low, high = figures(result, "cohen_kappa_score")[0]
    assert low < value == metrics.cohen_kappa_score(y_true, y_pred) < high


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (lambda y, d, **rest: 0, {"weight": "w"}, "would ignore weight="),
        (log_loss, {"score": None, "threshold": None, "decision": ROWS["s"] > 0.5}, "takes scores"),
        (f2, {"outcome": None}, "Give outcome="),
        ({"tpr": f2}, {}, "another name"),
        ({"outcome_at_same_score": f2}, {}, "another name"),
        ([lambda y, d: 0, lambda y, d: 1], {}, "Two metrics"),
        (metrics.fbeta_score, {}, "must be a function of"),
        ({"mine": "tpr"}, {}, "must be a function of"),
        (count, {}, "greater_is_better"),
        ({"chosen": selection_rate}, {}, "greater_is_better"),
        (lambda y, d: np.mean(d) - np.mean(y), {}, "greater_is_better"),
        (metrics.confusion_matrix, {}, "no value in any group: its function raised TypeError"),
    ],
)
def test_what_cannot_be_measured_is_refused(metric, options, message):
    with pytest.raises(EvenhandError, match=message):
        audit(metric, **options)
