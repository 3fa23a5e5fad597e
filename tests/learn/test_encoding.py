import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand import EvenhandError
from evenhand.datasets.demo import demo_cohort
from evenhand.learn.encoding import Encoder
from evenhand.learn.predictors import Predictor
from tests.learn.tables import choice_of, fit_of, patients, table_of


def raw_table():
    data = patients()
    return pl.DataFrame(data).with_columns(
        x=pl.when(pl.int_range(300) % 9 > 0).then("x"),
        stage=pl.Series(["1", "2", "2b", "NA", "ok.", "ok"] * 50),
        flag=pl.col("near") > 0,
    )


def test_the_recipe_comes_from_the_training_rows_alone():
    data, rows = patients(), np.arange(200)
    changed = {**data, "x": np.r_[data["x"][:200], data["x"][200:] + 99], "ward": [*data["ward"][:200], *["new"] * 100]}
    assert Encoder.fit(choice_of(data).every, rows) == Encoder.fit(choice_of(changed).every, rows)


@pytest.mark.parametrize("learner", ["logistic", "forest", "xgboost"])
def test_a_saved_predictor_gives_a_row_its_score_whatever_the_batch_or_spelling(learner, tmp_path):
    frame = raw_table()
    fitted = fit_of(frame, learner, keep_predictor=True).run()
    loaded = Predictor.from_files(fitted.predictor.to_files())
    respelt = frame[200:].with_columns(pl.format(" {} ", pl.col("ward").str.to_uppercase())).select(frame.columns[::-1])
    respelt.rename(str.upper).write_csv(tmp_path / "new.csv", separator=";")
    assert (loaded.scores(loaded.encoder.read(table_of(tmp_path / "new.csv"))) == fitted.scores).all()
    for rows in ([0], [1, 4], [2], [3]):
        assert (loaded.scores(loaded.encoder.read(table_of(respelt[rows]))) == fitted.scores[rows]).all()


def test_a_named_date_is_the_same_day_in_another_spelling():
    features = choice_of({**patients(), "seen": ["2020-01-20", "2020-03-01", "NA"] * 100}, features="seen").inputs
    encoder = Encoder.from_dict(Encoder.fit(features, np.arange(300)).to_dict())
    later = encoder.read(table_of({"seen": ["20 Jan 2020", "1 Mar 2020", ""]}))
    assert (encoder.matrix(later, np.arange(3)) == encoder.matrix(features, np.arange(3))).all()


def test_another_unit_than_in_training_is_refused():
    features = choice_of({**patients(), "mass": [f"{50 + row % 40} kg" for row in range(300)]}, features="mass").inputs
    encoder = Encoder.from_dict(Encoder.fit(features, np.arange(300)).to_dict())
    assert encoder.read(table_of({"mass": ["70KG", "71"]})).columns[0].values.tolist() == [70, 71]
    with pytest.raises(EvenhandError, match="'154 lb' in row 1"):
        encoder.read(table_of({"mass": ["154 lb"]}))


def test_the_order_of_the_columns_does_not_change_a_forest():
    scores = [fit_of(data, "forest").run().scores for data in (patients(), dict(reversed(patients().items())))]
    assert (scores[0] == scores[1]).all()


def test_unseen_levels_are_counted_and_unreadable_numbers_are_refused():
    encoder = Encoder.fit(choice_of(patients(), features="x,ward").inputs, np.arange(300))
    assert encoder.unseen(encoder.read(table_of({"x": [1, 2], "ward": ["east", "moon"]}))) == {"ward": 1}
    assert encoder.unseen(encoder.read(table_of({"x": [1, None], "ward": ["east", "west"]}))) == {"x": 1}
    with pytest.raises(EvenhandError, match="'x' has 'high' in row 2"):
        encoder.read(table_of({"x": ["1", "high"], "ward": ["east", "west"]}))


@pytest.mark.parametrize("wild", [1e12, 1e30])
def test_one_wild_value_leaves_the_others_apart(wild):
    x = np.r_[wild, np.arange(299) / 7]
    features = choice_of({**patients(), "x": x}, features="x").inputs
    assert len(np.unique(Encoder.fit(features, np.arange(300)).matrix(features, np.arange(300)))) == 300


def test_one_code_for_unknown_does_not_flatten_a_number():
    clean = demo_cohort(4000).select("readmitted", "sex", "lab_index")
    options = {"outcome": "readmitted", "protected": "sex", "goal": "tpr_gap<=0.5", "learners": "logistic"}
    spreads = [
        evenhand.mitigate(rows, test=demo_cohort(500, seed=1), **options, remedies="none", jobs=1)
        .model.predict(clean)["score"]
        .std()
        for rows in (clean, clean.with_columns(clean["lab_index"].clone().scatter([0, 1], 99999999)))
    ]
    assert spreads[1] > 0.7 * spreads[0]
