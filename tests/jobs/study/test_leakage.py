import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from evenhand.learn.fit import Fit
from tests.jobs.study.studies import study
from tests.learn.tables import patients


class Memory(ClassifierMixin, BaseEstimator):
    """Gives a row the outcome of the nearest training row, so it is perfect wherever anything leaks."""

    def fit(self, matrix, outcome):
        self.rows_, self.outcome_, self.classes_ = matrix, outcome, np.unique(outcome)
        return self

    def predict(self, matrix):
        return self.outcome_[((self.rows_**2).sum(axis=1) - 2 * matrix @ self.rows_.T).argmin(axis=1)]


def repeated_people(people, seed=0):
    """Each person has two equal rows, and an outcome that nothing predicts."""
    data = patients(people, seed)
    data["y"] = np.random.default_rng(seed).permutation(data["y"])
    return pl.concat([pl.DataFrame(data).with_row_index("who")] * 2)


def test_with_shuffled_outcomes_every_experiment_is_at_chance():
    result = study(
        repeated_people(1500), cluster="who", test_share=0.4, learners=["logistic", "forest", "xgboost", Memory()]
    )
    auc = result.groups.filter(metric="auc", group="All")
    assert len(auc) == 4 * 4 * 2 * 2
    assert (auc["value"] - 0.5).abs().max() < 0.06
    assert abs(auc.filter(sampling="balanced")["value"].mean() - 0.5) < 0.02


def test_that_check_fails_when_a_person_is_parted():
    result = study(repeated_people(500), drop="who", learners=Memory(), cluster="none")
    assert result.groups.filter(metric="auc", group="All", features="all", split="test")["value"].min() > 0.75


@pytest.mark.parametrize("own_file", [False, True])
def test_no_test_row_or_test_person_reaches_a_fit(monkeypatch, own_file):
    frame, fits, plain = repeated_people(300), [], Fit.run
    monkeypatch.setattr(Fit, "run", lambda fit: fits.append(fit) or plain(fit))
    if own_file:
        frame = frame.with_columns(x=np.random.default_rng(0).normal(size=600))
    record = study(frame[:500] if own_file else frame, test=frame[500:] if own_file else None, cluster="who").to_dict()
    person, tested = frame["who"].to_numpy(), min((fit.scored for fit in fits), key=len)
    assert len(tested) == sum(record["columns"][0]["sizes"][0]["test"]) == (100 if own_file else 120)
    for fit in fits:
        assert not set(person[fit.train]) & {*person[tested], *person[fit.scored]}


def test_the_test_rows_change_nothing_that_is_chosen():
    frame, other = pl.DataFrame(patients(600)), pl.DataFrame(patients(200, seed=1)).with_columns(x=pl.col("x") * 50)
    first, second = (study(frame[:400], test=test).to_dict() for test in (frame[400:], other))
    chosen = [
        (
            [each for each in record["experiments"] if each["split"] == "cv"],
            [each["candidates"] for each in record["thresholds"]],
            record["columns"][0]["proxies"],
        )
        for record in (first, second)
    ]
    assert chosen[0] == chosen[1]
    assert first["experiments"] != second["experiments"]
